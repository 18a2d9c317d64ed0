/* Samples the waits of the threads that have a `waiter`. `waits.rs` reads the records.
 *
 * A thread's registers and stack are the same when it gets a CPU back as when it left, and by then the
 * length of the wait is known. A long wait is sent with its own length. Short ones add up to a debt, and
 * the wait that takes the debt past a bound is sent with that weight. So the cost follows the time
 * waited, and not the number of switches. */

/* Past so many waits in a span, a CPU lengthens its step. */
#define SPAN 100000000ULL
#define MOST_IN_SPAN 400
#define MAX_DOUBLINGS 10
#define KERNEL_STACK_BYTES (64 << 10)

/* Set by the loader. The namespace is 0 for the first one. */
volatile const u64 follows_children = 1, namespace_device = 1, namespace_inode = 1;

/* Why a thread left its CPU. The first is for one that had left before we came. */
enum { LEFT_UNSEEN, PREEMPTED, SLEEPING, UNINTERRUPTIBLE, STOPPED };
#define BY_INTERRUPT (~0ULL)

struct wait {
    /* The first is 0 while the thread runs, and the second until it is woken. */
    u64 began, woken, cause;
    /* The waker's process and thread, and its name. */
    u64 waker, waker_name[2];
};

struct waiter {
    struct wait wait;
    /* A wait of one step or more is long. The step is the period, doubled where a CPU sends too much. */
    u64 period, step, debt, bound;
};

struct record {
    struct header header;
    struct wait wait;
    /* The weight is 0 for a long wait. */
    u64 ended, weight;
    u64 call, arguments[2], file_mode;
};

struct pace {
    u64 since, sent, doublings;
    /* The verifier takes an address for a number once it has been in a map. */
    volatile u64 address;
};

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOCATION);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct waiter);
} waiters SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_PERCPU_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct pace);
} paces SECTION(".maps");

INLINE struct pace *own_pace(void) {
    u32 first = 0;
    return map_lookup_elem(&paces, &first);
}

/* -1 outside a system call. */
INLINE u64 call_number(struct pt_regs *registers) {
    if (HAS_FIELD(registers->orig_ax)) return registers->orig_ax;
    return HAS_FIELD(registers->syscallno) ? registers->syscallno : -1;
}

/* The type of the file behind a descriptor, or 0. */
INLINE u64 file_mode(struct task_struct *task, u64 descriptor) {
    struct fdtable *table = task->files->fdt;
    struct file *file = 0;
    struct inode *inode = 0;
    unsigned short mode = 0;
    if (descriptor >= table->max_fds) return 0;
    struct file **files = 0;
    probe_read_kernel(&files, sizeof files, &table->fd);
    probe_read_kernel(&file, sizeof file, files + descriptor);
    probe_read_kernel(&inode, sizeof inode, &file->f_inode);
    probe_read_kernel(&mode, sizeof mode, &inode->i_mode);
    return mode;
}

/* An interrupt runs on a stack of its own, except that on x86-64 one from user mode uses the thread's. */
INLINE int is_in_interrupt(void *context, struct task_struct *task) {
    struct pace *pace = own_pace();
    if (!pace) return 1;
    pace->address = (u64)context;
    u64 here = pace->address;
    pace->address = (u64)task->stack;
    return here - pace->address >= KERNEL_STACK_BYTES || (task->mm && call_number(task_pt_regs(task)) == -1);
}

INLINE u64 current_ids(void) {
    u64 ids = 0;
    if (!namespace_inode) return get_current_pid_tgid();
    get_ns_current_pid_tgid(namespace_device, namespace_inode, &ids, sizeof ids);
    return ids;
}

SECTION("tp_btf/sched_process_fork") int on_fork(u64 *arguments) {
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    struct waiter *maker = task_storage_get(&waiters, parent, 0, 0);
    if (!maker || (!follows_children && child->tgid != parent->tgid)) return 0;
    struct waiter *waiter = task_storage_get(&waiters, child, 0, CREATE_STORAGE);
    if (!waiter) return 0;
    waiter->wait.began = ktime_get_ns(), waiter->wait.cause = PREEMPTED;
    waiter->period = maker->period, waiter->step = waiter->bound = maker->step;
    waiter->debt = (u64)get_prandom_u32() * waiter->step >> 32;
    return 0;
}

SECTION("tp_btf/sched_switch") int on_switch_out(u64 *arguments) {
    struct waiter *waiter = task_storage_get(&waiters, (void *)arguments[1], 0, 0);
    if (!waiter) return 0;
    u32 state = arguments[0] ? 0 : arguments[3];
    waiter->wait.cause = !state                                                       ? PREEMPTED
        : state & (TASK_STOPPED | TASK_TRACED)                                        ? STOPPED
        : (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ? UNINTERRUPTIBLE
                                                                                      : SLEEPING;
    waiter->wait.woken = 0;
    waiter->wait.began = ktime_get_ns();
    return 0;
}

SECTION("tp_btf/sched_waking") int on_waking(u64 *arguments) {
    struct waiter *waiter = task_storage_get(&waiters, (void *)arguments[0], 0, 0);
    if (!waiter || !waiter->wait.began) return 0;
    struct task_struct *waker = get_current_task_btf();
    waiter->wait.woken = ktime_get_ns();
    waiter->wait.waker = is_in_interrupt(arguments, waker) ? BY_INTERRUPT : current_ids();
    get_current_comm(waiter->wait.waker_name, sizeof waiter->wait.waker_name);
    return 0;
}

INLINE u64 next_step(struct pace *pace, u64 period, u64 now) {
    int is_too_fast = ++pace->sent > MOST_IN_SPAN;
    if (is_too_fast || now - pace->since > SPAN) {
        if (is_too_fast && pace->doublings < MAX_DOUBLINGS) pace->doublings++;
        if (pace->sent < MOST_IN_SPAN / 4 && pace->doublings) pace->doublings--;
        pace->since = now, pace->sent = 0;
    }
    return period << pace->doublings;
}

SECTION("tp_btf/sched_exit_tp") int on_switch_in(void *context) {
    struct task_struct *task = get_current_task_btf();
    struct waiter *waiter = task_storage_get(&waiters, task, 0, 0);
    if (!waiter || !waiter->wait.began) return 0;
    u64 now = ktime_get_ns(), length = now - waiter->wait.began;
    int is_short = length < waiter->step;
    if (is_short && (waiter->debt += length) < waiter->bound) return waiter->wait.began = 0;

    struct record record = {{0, WAIT_RECORD}, waiter->wait, now, is_short ? waiter->bound : 0, -1};
    waiter->wait.began = 0;
    struct writer *writer = own_writer(first_wait_writer);
    struct pace *pace = own_pace();
    if (!writer || !pace) return 0;
    waiter->step = next_step(pace, waiter->period, now);
    if (is_short) {
        /* Even bounds could keep time with a loop of the thread's. */
        waiter->debt -= waiter->bound;
        waiter->bound = waiter->step + ((get_prandom_u32() >> 16) * waiter->step >> 16);
    }
    if (task->mm) {
        struct pt_regs *registers = task_pt_regs(task);
        record.call = call_number(registers);
        if (HAS_FIELD(registers->di)) record.arguments[0] = registers->di, record.arguments[1] = registers->si;
        if (HAS_FIELD(registers->orig_x0))
            record.arguments[0] = registers->orig_x0, record.arguments[1] = registers->regs[1];
        record.file_mode = file_mode(task, (u32)record.arguments[0]);
        send_frames(context, &wait_rings, writer, task);
    }
    perf_event_output(context, &wait_rings, CURRENT_CPU, &record, sizeof record);
    return 0;
}
