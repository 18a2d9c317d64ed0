// Spends its time in main.inner, under main.outer.
package main

import "time"

var sink int

//go:noinline
func mix(value int) int { return value*31 + 7 }

//go:noinline
func inner() {
	for turn := 0; turn < 1000000; turn++ {
		sink = sink*17 + turn
	}
	sink = mix(sink)
}

//go:noinline
func outer() {
	for start := time.Now(); time.Since(start) < time.Second; {
		inner()
	}
}

func main() { outer() }
