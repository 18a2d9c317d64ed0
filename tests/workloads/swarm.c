/* swarm ROUNDS: in each round, eight threads named "bee" take 50 page faults and exit together. */
#include "work.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { BEES = 8, PAGES = 50 };
static pthread_barrier_t together;

static void *bee(void *unused) {
    long size = sysconf(_SC_PAGESIZE);
    prctl(PR_SET_NAME, "bee");
    volatile char *memory = mmap(0, PAGES * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, PAGES * size, MADV_NOHUGEPAGE);
    for (int page = 0; page < PAGES; page++) memory[page * size] = 1;
    munmap((void *)memory, PAGES * size);
    pthread_barrier_wait(&together);
    return unused;
}

int main(int count, char **words) {
    pthread_t bees[BEES];
    pthread_barrier_init(&together, 0, BEES);
    for (int round = atoi(words[1]); round > 0; round--) {
        for (int index = 0; index < BEES; index++) pthread_create(&bees[index], 0, bee, 0);
        for (int index = 0; index < BEES; index++) pthread_join(bees[index], 0);
    }
    return 0;
}
