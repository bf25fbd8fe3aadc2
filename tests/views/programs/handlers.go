// SPDX-License-Identifier: MIT
// Each request has a new goroutine, whose stack grows and moves while it is in handle. One is slow.
package main

import (
	"sync"
	"time"
)

//go:noinline
func descend(depth int) int {
	var room [100]int
	room[depth%100] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth%7]
}

//go:noinline
func handle(number int) {
	descend(200)
	if number == 77 {
		time.Sleep(500 * time.Millisecond)
	}
	time.Sleep(time.Microsecond)
}

//go:noinline
func once(at int) byte {
	var room [1 << 16]byte
	room[at] = 1
	return room[at/2]
}

func main() {
	once(5)
	var all sync.WaitGroup
	for number := 0; number < 100; number++ {
		all.Add(1)
		go func(number int) {
			handle(number)
			all.Done()
		}(number)
	}
	all.Wait()
}
