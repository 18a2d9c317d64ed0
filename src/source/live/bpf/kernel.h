/* The little of the kernel that the program uses. The loader finds each field's place in the running kernel. */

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
enum { MAP_ARRAY = 2, MAP_PERF_EVENT_ARRAY = 4 };
#define THIS_CPU 0xffffffffULL

struct pt_regs { u64 sp; } RELOCATED;
struct mm_struct { u64 start_stack; } RELOCATED;
struct vm_area_struct { u64 vm_end; } RELOCATED;
/* x86-64 has the first, and arm64 the second. */
struct thread_struct {
    u64 fsbase;
    struct { u64 tp_value; } uw;
} RELOCATED;
struct task_struct {
    struct mm_struct *mm;
    struct thread_struct thread;
} RELOCATED;

static void *(*const map_lookup_elem)(void *map, const void *key) = (void *)1;
static u64 (*const ktime_get_ns)(void) = (void *)5;
static u32 (*const get_smp_processor_id)(void) = (void *)8;
static u64 (*const get_current_pid_tgid)(void) = (void *)14;
static long (*const perf_event_output)(void *context, void *map, u64 flags, void *data, u64 size) = (void *)25;
static long (*const probe_read_user)(void *to, u32 size, u64 from) = (void *)112;
static struct task_struct *(*const get_current_task_btf)(void) = (void *)158;
static struct pt_regs *(*const task_pt_regs)(struct task_struct *task) = (void *)175;
static long (*const find_vma)(struct task_struct *task, u64 address, void *callback, void *data, u64 flags) = (void *)180;
static long (*const loop)(u32 count, void *callback, void *data, u64 flags) = (void *)181;
