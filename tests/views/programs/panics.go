// SPDX-License-Identifier: MIT
// Runs 200 goroutines, of which one panics in the way that the argument names.
package main

import "os"

var nowhere *int
var table = make([]int, 3)

//go:noinline
func work(index int, way string) {
	if index != 150 {
		return
	}
	switch way {
	case "nil":
		*nowhere = 1 /* at: nil */
	case "index":
		table[index] = 1 /* at: index */
	case "panic":
		panic("no good") /* at: panic */
	}
}

//go:noinline
func descend(depth int) int {
	var room [64]int
	if depth > 0 {
		room[depth%64] = descend(depth - 1)
	}
	return room[1]
}

func worker(index int, done chan int) {
	done <- descend(20) // Makes the stack grow, and parks the goroutine.
	work(index, os.Args[1])
	done <- index
}

func main() {
	if os.Args[1] == "alone" {
		descend(200)
		return
	}
	done := make(chan int)
	for index := 0; index < 200; index++ {
		go worker(index, done)
	}
	for index := 0; index < 400; index++ {
		<-done
	}
}
