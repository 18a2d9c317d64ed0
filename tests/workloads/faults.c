/* Two threads, "small" and "large", take 3,000 and 9,000 page faults.

   With "wait", they start at once, but take their faults only after a line on standard input. With
   "late", they start after that line. With either, all stay until standard input ends. A second
   argument adds so many threads that do nothing. */
#include "work.h"
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static pthread_barrier_t step;
static int waits, stays;

static void *take_faults(void *count) {
    long pages = (long)count, size = sysconf(_SC_PAGESIZE);
    prctl(PR_SET_NAME, pages == 3000 ? "small" : "large");
    volatile char *memory = mmap(0, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    if (waits) pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    for (long page = 0; page < pages; page++) memory[page * size] = 1;
    if (stays) pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    return 0;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

int main(int count, char **words) {
    pthread_t small, large, other;
    pthread_attr_t slim;
    stays = count > 1;
    waits = stays && !strcmp(words[1], "wait");
    pthread_barrier_init(&step, 0, 3);
    pthread_attr_init(&slim);
    pthread_attr_setstacksize(&slim, 256 << 10);
    for (int more = count > 2 ? atoi(words[2]) : 0; more > 0; more--) pthread_create(&other, &slim, idle, 0);
    if (stays && !waits) ready(), getchar();
    pthread_create(&small, 0, take_faults, (void *)3000);
    pthread_create(&large, 0, take_faults, (void *)9000);
    if (waits) pthread_barrier_wait(&step), ready(), getchar(), pthread_barrier_wait(&step);
    if (stays) {
        pthread_barrier_wait(&step);
        ready();
        while (getchar() != EOF) {}
        pthread_barrier_wait(&step);
    }
    pthread_join(small, 0);
    pthread_join(large, 0);
    return 0;
}
