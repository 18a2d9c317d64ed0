/* Programs that are slow because they wait: service KIND SECONDS [THREADS]. The seconds are elapsed time. */
#include "work.h"
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static double end;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static int sockets[2];

static double elapsed(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void start(long count, void *(*function)(void *)) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (pthread_t thread; count > 0; count--)
        if (pthread_create(&thread, &small, function, NULL)) exit(1);
}

static void use_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

FUNCTION void long_wait(void) { usleep(25000); STAY(); }
FUNCTION void short_waits(void) { for (int turn = 0; turn < 30; turn++) usleep(500); }
FUNCTION void compute(void) { BURN(0.010); }

/* Prints the seconds that it spent in each of the three. */
static void mixed(void) {
    void (*parts[])(void) = {long_wait, short_waits, compute};
    double spent[3] = {0};
    for (int part = 0; elapsed() < end; part = (part + 1) % 3) {
        double began = elapsed();
        parts[part]();
        spent[part] += elapsed() - began;
    }
    printf("%f %f %f\n", spent[0], spent[1], spent[2]);
}

FUNCTION void *await_job(void *unused) { pause(); return unused; }
FUNCTION void rebuild_cache(void) { usleep(5000); STAY(); }

FUNCTION void *update_account(void *unused) {
    while (elapsed() < end) {
        pthread_mutex_lock(&first);
        rebuild_cache();
        pthread_mutex_unlock(&first);
        usleep(200);
    }
    return unused;
}

FUNCTION void *slow_peer(void *unused) {
    while (write(sockets[1], "$", 1) == 1) usleep(50000);
    return unused;
}

FUNCTION void fetch_price(void) {
    char byte;
    if (read(sockets[0], &byte, 1) != 1) exit(1);
}

FUNCTION void commit_journal(int file) {
    static char block[1 << 16];
    if (pwrite(file, block, sizeof block, 0) < 0 || fsync(file)) exit(1);
}

FUNCTION void *crunch(void *unused) {
    while (elapsed() < end) SPIN(500000);
    return unused;
}

FUNCTION void *debit(void *unused) {
    pthread_mutex_lock(&first), usleep(50000), pthread_mutex_lock(&second);
    return unused;
}

FUNCTION void *credit(void *unused) {
    pthread_mutex_lock(&second), usleep(50000), pthread_mutex_lock(&first);
    return unused;
}

/* Prints how many round trips a second two processes on one CPU make. */
static void ping_pong(double seconds) {
    int there[2], back[2];
    long trips = 0;
    char byte = 0;
    use_one_cpu();
    if (pipe(there) || pipe(back)) exit(1);
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        exit(0);
    }
    for (; trips % 1000 || elapsed() < end; trips++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
    printf("%f\n", trips / seconds);
}

int main(int count, char **words) {
    const char *kind = words[1];
    long threads = count > 3 ? atol(words[3]) : 0;
    end = elapsed() + atof(words[2]);
    if (!strcmp(kind, "mixed")) {
        mixed();
    } else if (!strcmp(kind, "lock")) {
        start(threads, await_job), start(3, update_account), update_account(NULL);
    } else if (!strcmp(kind, "peer")) {
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets)) return 1;
        if (!fork()) return prctl(PR_SET_NAME, "peer"), close(sockets[0]), slow_peer(NULL), 0;
        start(threads, await_job), ready();
        while (elapsed() < end) fetch_price();
    } else if (!strcmp(kind, "fsync")) {
        for (int file = open("journal", O_CREAT | O_WRONLY, 0600); elapsed() < end;) commit_journal(file);
    } else if (!strcmp(kind, "crowd")) {
        use_one_cpu(), start(threads - 1, crunch), crunch(NULL);
    } else if (!strcmp(kind, "deadlock")) {
        start(1, debit), start(1, credit), start(threads, await_job), usleep(300000), ready();
        sleep(atoi(words[2]));
    } else {
        ping_pong(atof(words[2]));
    }
    return 0;
}
