/* Works in short bursts, and between them starts a child that works briefly, and waits for it.
 * Usage: spawner ROUNDS OWN_MICROSECONDS CHILD_MICROSECONDS
 * Prints the milliseconds of CPU time of its own bursts, of all its children, and of everything. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

__attribute__((noipa)) double burst(double length) {
    double start = micros(), spent;
    do
        for (volatile int i = 0; i < 20000; i++) {}
    while ((spent = micros() - start) < length);
    return spent;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    double own = 0;
    for (int round = atoi(argv[1]); round > 0; round--) {
        own += burst(atof(argv[2]));
        if (fork() == 0) {
            prctl(PR_SET_NAME, "child");
            _exit(burst(atof(argv[3])) < 0);
        }
        wait(NULL);
    }
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    double children = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e6 + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    printf("%f %f %f\n", own / 1e3, children / 1e3, (children + micros()) / 1e3);
}
