/* Frames of every shape that compilers make. Each function does some work and calls the next, so a
 * name says its caller: `a3` is only called by `a2`. Two chains take turns on one stack, which
 * leaves the other's return addresses lying about. */
#include "work.h"
#include <alloca.h>
#include <stdarg.h>
#include <string.h>

#ifdef __clang__
#undef FUNCTION
#define FUNCTION __attribute__((noinline))
#endif

static volatile long sink;
#define WORK(n) for (long turn = 40 + (n) % 7; turn > 0; turn--) sink += turn
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define LEAF(self) FUNCTION long self(long n) { WORK(n); return n + 1; }
#define PLAIN(self, next) FUNCTION long self(long n) { WORK(n); return next(n) * 3 + n; }
#define LARGE(self, next) FUNCTION long self(long n) { char room[5000]; KEEP(room); WORK(n); n += next(n); KEEP(room); return n; }
#define VLA(self, next) FUNCTION long self(long n) { char room[n % 200 + 1]; KEEP(room); WORK(n); n += next(n); KEEP(room); return n; }
#define ALLOCA(self, next) FUNCTION long self(long n) { if (n & 1) KEEP(alloca(64)); WORK(n); return next(n) + sink; }
#define ALIGNED(self, next) FUNCTION long self(long n) { _Alignas(256) char room[256]; KEEP(room); WORK(n); n += next(n); KEEP(room); return n; }
#define BOTH(self, next) FUNCTION long self(long n) { _Alignas(64) char room[64]; KEEP(room); KEEP(alloca(n % 99 + 1)); WORK(n); return next(n) + sink; }
#define EARLY(self, next) FUNCTION long self(long n) { if (n % 5 == 0) { WORK(n); return n; } return next(n) + n + sink; }
#define INDIRECT(self, next) FUNCTION long self(long n) { long (*volatile call)(long) = next; WORK(n); return call(n) + sink; }
#define CASES(n, next)                                                                                              \
    switch (n % 6) {                                                                                                \
    case 0: WORK(n); break;                                                                                         \
    case 1: sink = next(n) * 5; break;                                                                              \
    case 2: sink ^= n; WORK(n + 1); break;                                                                          \
    case 3: sink -= next(n + 2); break;                                                                             \
    case 4: sink |= next(n + 1); WORK(n); break;                                                                    \
    case 5: sink &= next(n + 3); break;                                                                             \
    }
#define SWITCH(self, next) FUNCTION long self(long n) { CASES(n, next) return n + sink; }
#define THREADED(self, next)                                                                                        \
    FUNCTION long self(long n) {                                                                                    \
        static void *const steps[] = {&&work, &&call, &&work, &&end};                                               \
        void *const *volatile step = steps;                                                                         \
    work: WORK(n); goto **++step;                                                                                   \
    call: n += next(n); goto **++step;                                                                              \
    end: return n;                                                                                                  \
    }
#define VARIADIC(self, next)                                                                                        \
    FUNCTION long self(long n, ...) {                                                                               \
        va_list more;                                                                                               \
        va_start(more, n);                                                                                          \
        for (int left = 9; left > 0; left--) sink += va_arg(more, long);                                            \
        va_end(more);                                                                                               \
        WORK(n);                                                                                                    \
        return next(n) + sink;                                                                                      \
    }
#define PUSHING(self, next) FUNCTION long self(long n) { WORK(n); return next(n, n, n, n, n, n, n, n, sink, sink) + sink; }
struct wide { long parts[5]; };
#define STRUCT(self, next) FUNCTION struct wide self(long n) { WORK(n); return (struct wide){{next(n), n, sink}}; }
#define UNPACKING(self, next) FUNCTION long self(long n) { WORK(n); return next(n).parts[0] + sink; }
#define CHECKING(self, next) FUNCTION long self(long n) { if (next(n) == -7) abort(); WORK(n); if (sink == -9) exit(3); return n; }
#define LIBRARY(self, next)                                                                                         \
    FUNCTION long self(long n) { char text[64]; sink += snprintf(text, 64, "%ld %g", n, n / 7.0); return next(n) + strtol(text, 0, 10); }

LEAF(a17) LIBRARY(a16, a17) CHECKING(a15, a16) STRUCT(a14, a15) UNPACKING(a13, a14) VARIADIC(a12, a13) PUSHING(a11, a12)
THREADED(a10, a11) SWITCH(a9, a10) INDIRECT(a8, a9) EARLY(a7, a8) BOTH(a6, a7) ALIGNED(a5, a6) ALLOCA(a4, a5) VLA(a3, a4)
LARGE(a2, a3) PLAIN(a1, a2)

LEAF(b17) PLAIN(b16, b17) LARGE(b15, b16) VLA(b14, b15) ALLOCA(b13, b14) ALIGNED(b12, b13) BOTH(b11, b12) EARLY(b10, b11)
INDIRECT(b9, b10) SWITCH(b8, b9) THREADED(b7, b8) VARIADIC(b6, b7) PUSHING(b5, b6) STRUCT(b4, b5) UNPACKING(b3, b4)
CHECKING(b2, b3) PLAIN(b1, b2)

#define CHAINS(n) (a1(n) + b1(n))

/* It never returns, so only its start says how large its frame is. */
FUNCTION __attribute__((noreturn)) void forever(double end) {
    for (long n = 0;; n++) {
        CASES(n, CHAINS)
        if (n % 4096 == 0 && cpu_seconds() > end) _exit(0);
    }
}

/* The kernel's copy of a stack ends at a page that was never touched. */
FUNCTION void touch_stack(void) {
    char room[1 << 15];
    KEEP(memset(room, 0, sizeof room));
}

int main(int argc, char **argv) {
    touch_stack();
    forever(atof(argv[1]));
}
