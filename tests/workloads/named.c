/* One hot function, whose name is chosen with -DNAME=. As a program: named SECONDS [wait], where
   wait means until standard input has a line. With -DLIBRARY, a library that exports `enter`. */
#include "work.h"

#ifndef NAME
#define NAME hot
#endif

/* Exported and never run: the name that a nearest-symbol lookup would give. */
FUNCTION void decoy(void) { STAY(); }

static inline __attribute__((always_inline)) void inlined_spin(void) {
    SPIN(500000); /* the inlined line */
}

#ifdef FAR
__attribute__((section(".far")))
#endif
static FUNCTION void NAME(double seconds) { FOR_SECONDS(seconds) inlined_spin(); }

FUNCTION void enter(double seconds) { NAME(seconds); STAY(); }

#ifndef LIBRARY
int main(int count, char **words) {
    if (count > 2) {
        ready();
        getchar();
    }
    enter(atof(words[1]));
    return 0;
}
#endif
