/* What the workloads share. Each is given how many seconds of CPU time to use. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
/* After a call, keeps it from becoming a jump, which would leave no frame. */
#define STAY() __asm__ volatile("")

/* A macro, so that the time is spent in the function that says it. */
#define SPIN(turns) for (long turn = (turns); turn > 0; turn--) __asm__ volatile("" : "+r"(turn))

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

#define FOR_SECONDS(seconds) for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;)
#define BURN(seconds) FOR_SECONDS(seconds) SPIN(500000)

/* Lets the test know that the workload has got this far. */
static inline void ready(void) {
    puts("ready");
    fflush(stdout);
}
