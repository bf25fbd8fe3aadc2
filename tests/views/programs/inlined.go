// SPDX-License-Identifier: MIT
// Calls work from a function that the compiler inlines.
package main

var sink int

//go:noinline
func work(round int) {
	sink += round
}

func forward(round int) {
	work(round) /* at: work call */
}

func main() { /* at: start */
	for round := 0; round < 3; round++ {
		forward(round) /* at: forward call */
	}
}
