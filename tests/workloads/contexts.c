/* Equal times in a thread, in both kinds of signal handler, and in a loop that never ends. */
#include "work.h"
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

static double seconds;
static volatile long sink;

FUNCTION void spin(void) { BURN(seconds); }
FUNCTION void *in_thread(void *unused) { return spin(), unused; }
FUNCTION void plain_handler(int number) { spin(); STAY(); }
FUNCTION void informed_handler(int number, siginfo_t *info, void *context) { spin(); STAY(); }
FUNCTION void interrupted(void) { raise(SIGUSR1), raise(SIGUSR2); STAY(); }

/* The compiler knows that `turn` needs no aligned stack, so `endless` has no frame. */
static __attribute__((noinline)) void turn(void) { SPIN(500000); }
__attribute__((noinline, noreturn)) void endless(void) {
    for (;; sink++) turn();
}

static void finish(int number) { _exit(0); }

int main(int count, char **words) {
    pthread_t thread;
    seconds = atof(words[1]);
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    signal(SIGUSR1, plain_handler);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = informed_handler, .sa_flags = SA_SIGINFO}, NULL);
    interrupted();
    signal(SIGPROF, finish);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = seconds * 1e6}, NULL);
    endless();
}
