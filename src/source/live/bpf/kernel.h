/* The little of the kernel that the programs use. The loader finds each field's place in the running kernel. */

typedef unsigned int u32;
typedef unsigned long long u64;

#define SECTION(name) __attribute__((section(name), used))
#define RELOCATED __attribute__((preserve_access_index))
#define INLINE static inline __attribute__((always_inline))
#define HAS_FIELD(field) __builtin_preserve_field_info(field, 2)
/* Keeps the compiler from dropping a bound that the verifier needs to see. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* A map's properties are encoded in types. */
#define MAP_NUMBER(name, number) int(*name)[number]
#define MAP_TYPE(name, type) type *name
enum { MAP_ARRAY = 2, MAP_PERF_EVENT_ARRAY = 4, MAP_PERCPU_ARRAY = 6, MAP_TASK_STORAGE = 29 };
enum { NO_PREALLOCATION = 1, CREATE_STORAGE = 1 };
#define CURRENT_CPU 0xffffffffULL
enum { TASK_UNINTERRUPTIBLE = 2, TASK_STOPPED = 4, TASK_TRACED = 8, TASK_NOLOAD = 0x400 };

/* After the first, a line for x86-64 and one for arm64. */
struct pt_regs {
    u64 sp;
    u64 orig_ax, di, si;
    u64 orig_x0, regs[31]; int syscallno;
} RELOCATED;
struct inode { unsigned short i_mode; } RELOCATED;
struct file { struct inode *f_inode; } RELOCATED;
struct fdtable { u32 max_fds; struct file **fd; } RELOCATED;
struct files_struct { struct fdtable *fdt; } RELOCATED;
struct mm_struct { u64 start_stack; } RELOCATED;
struct vm_area_struct { u64 vm_end; } RELOCATED;
/* x86-64 has the first, and arm64 the second. */
struct thread_struct {
    u64 fsbase;
    struct { u64 tp_value; } uw;
} RELOCATED;
struct task_struct {
    int tgid;
    void *stack;
    struct task_struct *group_leader, *real_parent;
    struct mm_struct *mm;
    struct files_struct *files;
    struct thread_struct thread;
} RELOCATED;

static void *(*const map_lookup_elem)(void *map, const void *key) = (void *)1;
static u64 (*const ktime_get_ns)(void) = (void *)5;
static u32 (*const get_prandom_u32)(void) = (void *)7;
static u32 (*const get_smp_processor_id)(void) = (void *)8;
static u64 (*const get_current_pid_tgid)(void) = (void *)14;
static long (*const get_current_comm)(void *to, u32 size) = (void *)16;
static long (*const perf_event_output)(void *context, void *map, u64 flags, void *data, u64 size) = (void *)25;
static long (*const probe_read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const get_ns_current_pid_tgid)(u64 device, u64 inode, u64 *ids, u32 size) = (void *)120;
static void *(*const task_storage_get)(void *map, struct task_struct *task, void *value, u64 flags) = (void *)156;
static struct task_struct *(*const get_current_task_btf)(void) = (void *)158;
static struct pt_regs *(*const task_pt_regs)(struct task_struct *task) = (void *)175;
static long (*const find_vma)(struct task_struct *task, u64 address, void *callback, void *data, u64 flags) = (void *)180;
static long (*const loop)(u32 count, void *callback, void *data, u64 flags) = (void *)181;
