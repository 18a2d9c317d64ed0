/* Runs first_phase for three seconds by the clock, and then second_phase. */
#include "work.h"

static double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

FUNCTION void first_phase(double until) {
    while (wall_seconds() < until)
        SPIN(1000001);
}

FUNCTION void second_phase(double until) {
    while (wall_seconds() < until)
        SPIN(1000002);
}

int main(void) {
    first_phase(wall_seconds() + 3);
    second_phase(wall_seconds() + 120);
    return 0;
}
