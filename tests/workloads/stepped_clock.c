/* A library to preload. It adds seconds to the real-time clock of one process: as many as the
   symbolic link `offset` in its directory says. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time), error = errno;
    char offset[32] = "";
    if (clock == CLOCK_REALTIME && readlink("offset", offset, sizeof offset - 1) > 0)
        time->tv_sec += atol(offset);
    errno = error;
    return result;
}
