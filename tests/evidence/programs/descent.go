// SPDX-License-Identifier: MIT

// Faults in a function with no frame, at the bottom of a recursion in a goroutine.
package main

var nowhere *int

//go:noinline
func leaf() int {
	return *nowhere
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return leaf() + 1
	}
	return descend(depth-1) + 1
}

func main() {
	done := make(chan int)
	go func() { done <- descend(20000) }()
	<-done
}
