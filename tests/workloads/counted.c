/* Each argument starts a thread, named "loop1" and so on, that executes so many instructions. */
#include "work.h"
#include <pthread.h>
#include <sys/prctl.h>

static char **amounts;

static void *loop(void *number) {
    char name[16];
    long turns = atol(amounts[(long)number]) / 2;
    snprintf(name, sizeof name, "loop%d", (char)(long)number);
    prctl(PR_SET_NAME, name);
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
    return 0;
}

int main(int count, char **words) {
    pthread_t threads[count];
    amounts = words;
    for (long number = 1; number < count; number++) pthread_create(&threads[number], 0, loop, (void *)number);
    for (long number = 1; number < count; number++) pthread_join(threads[number], 0);
    return 0;
}
