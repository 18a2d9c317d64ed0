// split SECONDS: 60% in hashBlock, 30% in parseLine, 10% in checksum. switches SECONDS: leaves its stack all the time.
// It starts when its input ends.
package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"
)

var sink int
var kept []byte
var inC = func() {}

func mix(total, turn int) int {
	return (total*31 + turn) % 1000003 // the hot line
}

func spent() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type Index struct{ total int }

// Each of the three reads the clock itself, so that the time for that is part of its share.
//
//go:noinline
func (index *Index) hashBlock(until time.Duration) {
	for spent() < until {
		for turn := 0; turn < 20000; turn++ {
			index.total = mix(index.total, turn)
		}
	}
}

//go:noinline
func parseLine(until time.Duration) {
	for spent() < until {
		for turn := 0; turn < 20000; turn++ {
			sink = (sink*37 + turn) % 1000003
		}
	}
}

//go:noinline
func checksum(until time.Duration) {
	for spent() < until {
		for turn := 0; turn < 20000; turn++ {
			sink = (sink*41 + turn) % 1000003
		}
	}
}

//go:noinline
func indexFile() { new(Index).hashBlock(spent() + 60*time.Millisecond) }

//go:noinline
func loadConfig() { parseLine(spent() + 30*time.Millisecond) }

//go:noinline
func verify() { checksum(spent() + 10*time.Millisecond) }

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
	io.ReadAll(os.Stdin)
	for spent().Seconds() < seconds {
		if os.Args[1] == "split" {
			indexFile()
			loadConfig()
			verify()
		} else {
			readClock()
			allocate()
			grow()
			inC()
		}
	}
}
