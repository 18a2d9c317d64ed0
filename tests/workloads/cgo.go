// Built with split.go, it has that call C code which uses the frame pointer's register for data.
package main

/*
__attribute__((noinline)) static void in_c(void) {
	for (int turn = 0; turn < 1000000; turn++)
#ifdef __x86_64__
		__asm__ volatile("mov $1, %%ebp" ::: "rbp");
#else
		__asm__ volatile("");
#endif
}
*/
import "C"

//go:noinline
func callC() { C.in_c() }

func init() { inC = callC }
