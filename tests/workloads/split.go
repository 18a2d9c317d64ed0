// split SECONDS: 60% in hashBlock, 30% in parseLine, 10% in checksum. switches SECONDS: leaves its stack all the time.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

var sink int
var kept []byte
var inC = func() {}

func mix(total, turn int) int {
	return (total*31 + turn) % 1000003 // the hot line
}

type Index struct{ total int }

//go:noinline
func (index *Index) hashBlock() {
	for turn := 0; turn < 20000; turn++ {
		index.total = mix(index.total, turn)
	}
}

//go:noinline
func parseLine() {
	for turn := 0; turn < 20000; turn++ {
		sink = (sink*37 + turn) % 1000003
	}
}

//go:noinline
func checksum() {
	for turn := 0; turn < 20000; turn++ {
		sink = (sink*41 + turn) % 1000003
	}
}

//go:noinline
func indexFile(until time.Time) {
	for index := new(Index); time.Now().Before(until); {
		index.hashBlock()
	}
}

//go:noinline
func loadConfig(until time.Time) {
	for time.Now().Before(until) {
		parseLine()
	}
}

//go:noinline
func verify(until time.Time) {
	for time.Now().Before(until) {
		checksum()
	}
}

//go:noinline
func readClock() {
	for turn := 0; turn < 10000; turn++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func allocate() {
	for turn := 0; turn < 100; turn++ {
		kept = make([]byte, 40000)
	}
}

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

//go:noinline
func grow() {
	for turn := 0; turn < 40; turn++ {
		done := make(chan int)
		go func() { done <- recurse(300) }()
		<-done
	}
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	fmt.Println("ready")
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		if os.Args[1] == "split" {
			indexFile(time.Now().Add(60 * time.Millisecond))
			loadConfig(time.Now().Add(30 * time.Millisecond))
			verify(time.Now().Add(10 * time.Millisecond))
		} else {
			readClock()
			allocate()
			grow()
			inC()
		}
	}
}
