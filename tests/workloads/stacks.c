/* Stacks that are hard to unwind: stacks CASE SECONDS. */
#include "work.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

static double seconds;

/* The frame's size is fixed, since a variable one would force a frame pointer. */
#define FRAME(bytes) volatile char room[bytes]; room[0] = 0; (void)room[0]

FUNCTION void bottom(void) { BURN(seconds); }

FUNCTION void descend(int levels) {
    FRAME(240);
    if (levels > 1) descend(levels - 1); else bottom();
    STAY();
}

FUNCTION void descend_slim(int levels) {
    if (levels > 1) descend_slim(levels - 1); else bottom();
    STAY();
}

/* One large frame: untouched, full of plain data, or full of what could be return addresses. */
#define LARGE(name, kibibytes, filler) FUNCTION void name(void) { \
    volatile long room[(kibibytes) * 128]; \
    for (long at = 0; at < ((filler) ? (kibibytes) * 128 : 1); at++) room[at] = (filler); \
    bottom(); \
    (void)room[0]; \
}
LARGE(untouched, 600, 0)
LARGE(of_data, 7000, -1)
LARGE(of_12_mebibytes, 12288, 0)
LARGE(of_addresses, 600, (long)descend + 9)

FUNCTION void *in_thread(void *unused) { untouched(); descend(1500); return unused; }

/* The same addresses hold the inside of a large frame and then small frames, in quick turns. */
FUNCTION void take_turns(void) {
    double all = seconds;
    seconds = 0.005;
    FOR_SECONDS(all) { untouched(); descend(1500); }
}

FUNCTION void work_and_descend(int levels) {
    FRAME(240);
    SPIN(20000);
    if (levels > 1) work_and_descend(levels - 1);
    STAY();
}

/* Two callers with frames of one size, so that nothing within the copy distinguishes them. */
FUNCTION void left_leaf(void) { SPIN(20000000); }
FUNCTION void right_leaf(void) { SPIN(20000000); }
FUNCTION void shared(int levels, void (*leaf)(void)) {
    FRAME(240);
    SPIN(20000);
    if (levels > 1) shared(levels - 1, leaf); else leaf();
    STAY();
}
FUNCTION void left(void) { shared(400, left_leaf); STAY(); }
FUNCTION void right(void) { shared(400, right_leaf); STAY(); }

static volatile sig_atomic_t handled;
FUNCTION void handler(int signal) { bottom(); handled = signal; }
FUNCTION void interrupted(void) { while (!handled) SPIN(1000); }

FUNCTION void read_clock(void) {
    struct timespec now;
    FOR_SECONDS(seconds) for (int turn = 0; turn < 20000; turn++) clock_gettime(CLOCK_MONOTONIC, &now);
}

/* Some processors never take a timer's interrupt in a PLT stub. So all pages of code but this
   function's own are dropped, and the stub has a page fault. */
FUNCTION __attribute__((aligned(4096))) void call_library(void) {
    extern char __executable_start[], etext[];
    int (*volatile drop)(void *, size_t, int) = madvise;
    char *page = (char *)call_library;
    unsigned seed = 1;
    FOR_SECONDS(seconds) for (int turn = 0; turn < 1000; turn++) {
        drop(__executable_start, page - __executable_start, MADV_DONTNEED);
        if (etext > page + 4096) drop(page + 4096, etext - page - 4096, MADV_DONTNEED);
        rand_r(&seed);
    }
}
/* Ends our code with its page, since some linkers put the stubs right after it. */
__asm__(".pushsection .text, 1; .p2align 12; .popsection");

/* Its return address lies past its own last byte. */
FUNCTION __attribute__((noreturn)) void finish(void) { bottom(); exit(0); }
FUNCTION void last_call(void) { finish(); }

int main(int count, char **words) {
    const char *name = words[1];
    int levels = count > 3 ? atoi(words[3]) : 0;
    seconds = atof(words[2]);
    if (!strcmp(name, "deep")) descend(levels);
    if (!strcmp(name, "slim")) descend_slim(levels);
    if (!strcmp(name, "working")) FOR_SECONDS(seconds) work_and_descend(levels);
    if (!strcmp(name, "twins")) FOR_SECONDS(seconds) { left(); right(); }
    if (!strcmp(name, "untouched")) untouched();
    if (!strcmp(name, "huge")) of_12_mebibytes();
    if (!strcmp(name, "data")) of_data();
    if (!strcmp(name, "addresses")) of_addresses();
    if (!strcmp(name, "turns")) take_turns();
    pthread_t thread;
    if (!strcmp(name, "thread") && !pthread_create(&thread, 0, in_thread, 0)) pthread_join(thread, 0);
    if (!strcmp(name, "vdso")) read_clock();
    if (!strcmp(name, "plt")) call_library();
    if (!strcmp(name, "noreturn")) last_call();
    if (!strcmp(name, "signal")) {
        signal(SIGALRM, handler);
        ualarm(1000, 0);
        interrupted();
    }
    STAY();
    return 0;
}
