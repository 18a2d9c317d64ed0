/* A stand-in for the drivers of hardware PMUs, for LD_PRELOAD. It refuses what they refuse, and
 * turns what they take into cpu-clock. Each call goes into MOCK_LOG as a line of JSON.
 *
 * MOCK_PMU       haswell, skylake, icelake, hybrid, zen, neoverse or apple
 * MOCK_COUNTERS  how many general counters there are, in place of the usual number
 * MOCK_COUNTS    "TYPE:CONFIG=COUNT ...", all in hexadecimal: what reading these events gives
 * MOCK_TURNS     hardware events have their counter for half of the time
 * MOCK_NO_PEBS   there is no precise sampling, as in most virtual machines
 * MOCK_OLD       inherited events cannot put their values into samples, as before Linux 6.12
 * MOCK_SKID      kernel samples reach an event that excludes the kernel
 * MOCK_RATE      a file that stands for the highest rate, which sinks to 200 at the first real event
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BIG = 4, ARM = 8, LITTLE = 10, POWER = 11, MAX_FDS = 65536 };
enum { L1D_LOAD_MISSES = 0x10000, L1I_LOADS = 0x1, L1I_STORES = 0x101 };

static struct event {
    int serial, pmu, samples, is_slots;
    uint64_t config, read_format;
    /* Of a leader: what its group takes. */
    int general, fixed;
} events[MAX_FDS];
static int serials;

static int is(const char *profile) { return !strcmp(getenv("MOCK_PMU"), profile); }
static int is_intel(void) { return is("haswell") || is("skylake") || is("icelake") || is("hybrid"); }
static int has_two_kinds(void) { return is("hybrid") || is("apple"); }

/* CPU 0 is of the big kind, and the others of the little one. */
static int pmu_of_cpu(int cpu) {
    if (has_two_kinds() && cpu > 0) return LITTLE;
    return is("neoverse") || is("apple") ? ARM : BIG;
}

static int general_counters(int pmu) {
    if (getenv("MOCK_COUNTERS")) return atoi(getenv("MOCK_COUNTERS"));
    if (is("haswell") || is("skylake")) return 4;
    return is("zen") || is("neoverse") || pmu == LITTLE ? 6 : 8;
}

/* A bit for the fixed counter that can take the event. */
static int fixed_counter(int is_generic, uint64_t config) {
    if (is("zen")) return 0;
    if (!is_intel()) return config == (is_generic ? PERF_COUNT_HW_CPU_CYCLES : 0x11);
    if (is_generic) return config == PERF_COUNT_HW_CPU_CYCLES ? 1 : config == PERF_COUNT_HW_INSTRUCTIONS ? 2 : 0;
    config &= ~(1 << 21);
    return config == 0x3c ? 1 : config == 0xc0 ? 2 : config == 0x400 ? 4 : 0;
}

static int check_generic(const struct perf_event_attr *attr, const struct event *event) {
    uint64_t config = event->config;
    if (is("apple")) return attr->type == PERF_TYPE_HARDWARE && (config < 2 || config == 4 || config == 5) ? 0 : ENOENT;
    if (attr->type == PERF_TYPE_HARDWARE) return is_intel() && (config == 7 || config == 8) ? ENOENT : 0;
    if (config == L1I_STORES) return EINVAL;
    return is("hybrid") && config == (event->pmu == BIG ? L1I_LOADS : L1D_LOAD_MISSES) ? ENOENT : 0;
}

/* The error, or 0 for an event that is taken. */
static int check(const struct perf_event_attr *attr, int pid, int cpu, struct event *event, struct event *leader) {
    int is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    event->config = is_generic ? (uint32_t)attr->config : attr->config;
    event->samples = attr->sample_period != 0;
    if (attr->type == POWER) {
        event->pmu = POWER;
        int excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle || attr->exclude_guest;
        return pid != -1 || cpu < 0 || event->samples || excludes ? EINVAL : 0;
    }
    event->pmu = is_generic ? attr->config >> 32 : attr->type;
    if (!event->pmu || (event->pmu == BIG && !is_intel())) event->pmu = is("hybrid") ? BIG : pmu_of_cpu(cpu);
    if (cpu >= 0 && event->pmu != pmu_of_cpu(cpu)) return ENOENT;
    if (is_generic && check_generic(attr, event)) return check_generic(attr, event);
    if (is("apple") && !attr->exclude_guest) return EOPNOTSUPP;
    if (attr->precise_ip > (is_intel() && !getenv("MOCK_NO_PEBS") ? 2 : 0)) return EOPNOTSUPP;
    if (attr->precise_ip && !event->samples) return EINVAL;
    if (is("haswell") && event->samples && !attr->freq && attr->sample_period < (event->config == 0x1c0 ? 128 : 32)) return EINVAL;
    if (leader && leader->pmu && leader->pmu != event->pmu) return EINVAL;

    int has_slots = !is_generic && event->pmu == BIG && (is("icelake") || is("hybrid"));
    int is_fraction = has_slots && (event->config & 0xf8ff) == 0x8000;
    event->is_slots = has_slots && (event->config & 0xffff) == 0x400;
    if ((is_fraction || event->is_slots) && event->config >> 16) return EINVAL;
    if (is_fraction) return event->samples || !leader || !leader->is_slots || leader->samples ? EINVAL : 0;

    /* Arm's driver passes over an event that is off. */
    if (!is_intel() && !is("zen") && attr->disabled && !attr->enable_on_exec) return 0;
    struct event *group = leader ? leader : event;
    int fixed = fixed_counter(is_generic, event->config);
    if (fixed && !(group->fixed & fixed)) return group->fixed |= fixed, 0;
    return event->is_slots || group->general == general_counters(event->pmu) ? EINVAL : (group->general++, 0);
}

static void append(const char *path, int flags, const char *format, ...) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    va_list list;
    va_start(list, format);
    vdprintf(file, format, list);
    va_end(list);
    close(file);
}

static long open_event(long (*kernel)(long, ...), const struct perf_event_attr *attr, int pid, int cpu, int group, long flags) {
    union { struct perf_event_attr attr; char room[512]; } copy;
    memcpy(&copy, attr, attr->size);
    struct event event = {.serial = __atomic_add_fetch(&serials, 1, __ATOMIC_RELAXED), .read_format = attr->read_format};
    struct event *leader = group >= 0 ? &events[group] : NULL;
    int is_hardware = attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
    int error = is_hardware ? check(attr, pid, cpu, &event, leader) : 0;
    if (getenv("MOCK_OLD") && attr->inherit && attr->sample_type & PERF_SAMPLE_READ) error = EINVAL;
    if (getenv("MOCK_RATE") && attr->freq && attr->sample_freq > 200) {
        append(getenv("MOCK_RATE"), O_TRUNC, "200\n");
        error = EINVAL;
    }
    if (is_hardware) {
        copy.attr.type = PERF_TYPE_SOFTWARE;
        copy.attr.config = copy.attr.config1 = copy.attr.precise_ip = 0;
        copy.attr.exclude_kernel &= !getenv("MOCK_SKID");
    }
    long fd = error ? -1 : kernel(SYS_perf_event_open, &copy, pid, cpu, group, flags);
    error = error ? error : fd < 0 ? errno : 0;
    if (fd >= 0) events[fd] = event;
    /* Only a trial asks for no id. */
    int is_trial = !(attr->sample_type & PERF_SAMPLE_IDENTIFIER) && !(attr->read_format & PERF_FORMAT_ID);
    append(getenv("MOCK_LOG"), O_APPEND,
           "{\"error\":%d,\"trial\":%d,\"type\":%u,\"config\":%llu,\"config1\":%llu,\"pid\":%d,\"cpu\":%d,\"group\":%d,\"period\":%llu,"
           "\"precise\":%d,\"exclude_guest\":%d,\"exclude_idle\":%d,\"harms_others\":%d,\"max_stack\":%d}\n",
           error, is_trial, attr->type, attr->config, attr->config1, pid, cpu, leader ? leader->serial : event.serial, attr->sample_period,
           (int)attr->precise_ip, (int)attr->exclude_guest, (int)attr->exclude_idle, attr->build_id || attr->ksymbol, attr->sample_max_stack);
    errno = error;
    return fd;
}

long syscall(long number, ...) {
    long (*kernel)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long a[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open) return open_event(kernel, (void *)a[0], a[1], a[2], a[3], a[4]);
    return kernel(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int close(int fd) {
    if (fd >= 0 && fd < MAX_FDS) events[fd] = (struct event){0};
    return ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);
}

ssize_t read(int fd, void *buffer, size_t size) {
    ssize_t got = ((ssize_t (*)(int, void *, size_t))dlsym(RTLD_NEXT, "read"))(fd, buffer, size);
    if (got < 24 || fd >= MAX_FDS || !events[fd].pmu || events[fd].read_format & PERF_FORMAT_GROUP) return got;
    /* The count, the time enabled and the time running. */
    uint64_t words[3];
    char key[64];
    memcpy(words, buffer, sizeof words);
    int length = snprintf(key, sizeof key, " %x:%lx=", events[fd].pmu, events[fd].config);
    const char *scripted = getenv("MOCK_COUNTS") ? strstr(getenv("MOCK_COUNTS"), key) : NULL;
    if (scripted) words[0] = strtoull(scripted + length, NULL, 16);
    if (getenv("MOCK_TURNS")) words[2] /= 2;
    memcpy(buffer, words, sizeof words);
    return got;
}
