/* Runs on each sample of a perf event, just before the kernel writes that sample into the CPU's ring.
 * It writes the part of the user stack that is in use into the same ring. `copies.rs` reads it.
 *
 * The stack is taken in blocks. Each CPU remembers a checksum of the blocks that it has sent, and its
 * reader keeps the blocks. A block that has not changed is named, and not sent again. A block may be
 * left out, which can cut the stack but never changes a caller.
 *
 * `build` compiles this file. */
#include "kernel.h"

#define BLOCK 4096ULL
#define WORDS (BLOCK / 8)
/* Enough that the blocks of the deepest stack never share a slot. */
#define SLOTS 4096
#define RECORD_BYTES (32 << 10)

/* How much is copied where the top of the stack is unknown, as on a coroutine's. */
#define UNKNOWN_BYTES (64 << 10)
/* Past this distance, what looks like the top may lie in another mapping. */
#define NEAR_BYTES (128 << 10)
/* The reader keeps a block for longer than this after its last use. */
#define SLOT_LIFE 1000000000ULL
/* Blocks without frames are skipped for so long, and then read again. */
#define GAP_LIFE 250000000ULL
/* A thread must get on with its work, so the program takes at most half of the time, or this in a burst. */
#define MAX_CREDIT 20000000LL

/* Set by the loader: how much of a stack is read, and how much is sent with one sample. */
volatile const u64 max_stack_bytes = 1, max_sent_bytes = 1;

struct slot {
    u64 checksum, used_at;
    /* If a gap starts at this block: its bounds, when it was read, and the checksum of the block above. */
    u64 gap_start, gap_end, gap_read_at, gap_checksum;
};

/* Names a block. If it is sent, its bytes follow. */
struct entry {
    u64 address, checksum;
    u32 slot, is_sent;
};

struct header {
    u64 stack_pointer;
    /* The records of one sample are numbered from 0. */
    u64 number;
};

struct cpu {
    /* What lasts from one sample to the next. Slots last used before `valid_since` are void. */
    u64 valid_since, last_run;
    long long credit;
    struct slot slots[SLOTS];

    /* The sample at hand. */
    u64 now, salt, address, top, used, sent, stops_at_hole;
    /* The gap that is being read, and the one that is being skipped. 0 for none. */
    u64 gap_start, skipped_from;
    struct header header;
    unsigned char entries[RECORD_BYTES + sizeof(struct entry) + BLOCK];
};

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct cpu);
} cpus SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u32);
} rings SECTION(".maps");

struct walk {
    void *context;
    struct cpu *cpu;
};

/* Each step is one to one, so a change of a single word always changes the sum. */
INLINE u64 mix(u64 sum, u64 word) {
    sum = (sum ^ word) * 0x9e3779b97f4a7c15ULL;
    return sum ^ sum >> 29;
}

INLINE u64 checksum(const u64 *words) {
    u64 a = 1, b = 2, c = 3, d = 4;
#pragma clang loop unroll_count(2)
    for (const u64 *end = words + WORDS, *at = words; at < end; at += 4)
        a = mix(a, at[0]), b = mix(b, at[1]), c = mix(c, at[2]), d = mix(d, at[3]);
    return mix(mix(mix(mix(5, a), b), c), d);
}

/* Whether any word could be a user address. Without one, a block holds no part of the chain of calls. */
INLINE int has_addresses(const u64 *words) {
    for (const u64 *end = words + WORDS, *at = words; at < end; at += 16) {
        u64 found = 0;
#pragma clang loop unroll(full)
        for (int index = 0; index < 16; index++) found |= ((at[index] - BLOCK) >> 48) - 1;
        if (found >> 63) return 1;
    }
    return 0;
}

INLINE u64 slot_of(struct cpu *cpu, u64 address) { return (address / BLOCK + cpu->salt) % SLOTS; }

/* If the ring is full, the reader lacks blocks that we take for sent. */
INLINE int flush(struct walk *walk) {
    struct cpu *cpu = walk->cpu;
    u64 used = cpu->used;
    if (used > sizeof cpu->entries) return -1;
    if (perf_event_output(walk->context, &rings, THIS_CPU, &cpu->header, sizeof cpu->header + used)) {
        cpu->valid_since = cpu->now + 1;
        cpu->used = 0;
        return -1;
    }
    cpu->header.number++;
    cpu->used = 0;
    return 0;
}

/* Takes the block at `cpu->address`, and moves on. Returns 1 to stop.
 *
 * A gap is a run of blocks that were never touched or hold no address: the inside of a large frame.
 * It is skipped unread while the block above it, which holds that frame's return address, is unchanged. */
static long take_block(u32 turn, struct walk *walk) {
    struct cpu *cpu = walk->cpu;
    if (cpu->address >= cpu->top || (cpu->used > RECORD_BYTES && flush(walk))) return 1;
    u64 address = cpu->address, skipped_from = cpu->skipped_from, used = cpu->used, index = slot_of(cpu, address);
    OPAQUE(used);
    if (used > RECORD_BYTES) return 1;
    struct slot *slot = &cpu->slots[index];
    if (!skipped_from && !cpu->gap_start && slot->gap_start == address && cpu->now - slot->gap_read_at < GAP_LIFE
        && slot->gap_end < cpu->top) {
        cpu->skipped_from = address;
        cpu->address = slot->gap_end;
        return 0;
    }

    struct entry *entry = (struct entry *)&cpu->entries[used];
    u64 *words = (u64 *)(entry + 1);
    int is_read = !probe_read_user(words, BLOCK, address);
    u64 sum = is_read ? checksum(words) : 0;
    int is_unchanged = is_read && sum == slot->checksum && slot->used_at >= cpu->valid_since
        && cpu->now - slot->used_at < SLOT_LIFE;
    cpu->skipped_from = 0;
    struct slot *skipped = &cpu->slots[slot_of(cpu, skipped_from)];
    if (skipped_from && sum != skipped->gap_checksum) {
        skipped->gap_start = 0;
        cpu->address = skipped_from;
        return 0;
    }
    cpu->address = address + BLOCK;
    if (!is_unchanged && !(is_read && has_addresses(words))) {
        if (!cpu->gap_start) cpu->gap_start = address;
        return !is_read && cpu->stops_at_hole;
    }
    if (cpu->gap_start) {
        struct slot *first = &cpu->slots[slot_of(cpu, cpu->gap_start)];
        first->gap_start = cpu->gap_start, first->gap_end = address;
        first->gap_read_at = cpu->now, first->gap_checksum = sum;
        cpu->gap_start = 0;
    }
    if (!is_unchanged && (cpu->sent += BLOCK) > max_sent_bytes) return 1;
    *entry = (struct entry){address, sum, index, !is_unchanged};
    cpu->used = used + sizeof *entry + (is_unchanged ? 0 : BLOCK);
    slot->checksum = sum, slot->used_at = cpu->now;
    return 0;
}

static long take_end(struct task_struct *task, struct vm_area_struct *area, u64 *top) {
    if (area->vm_end < *top) *top = area->vm_end;
    return 0;
}

/* The first thread's frames end where its arguments begin. Other threads have their thread-local
 * storage just above their stack. Returns 0 for a stack that is neither. */
INLINE u64 top_of_stack(struct task_struct *task, u64 stack_pointer) {
    const u64 farthest = 1 << 27;
    u64 top = task->mm->start_stack;
    if (top - stack_pointer < farthest) return top + 8;
    if (HAS_FIELD(task->thread.fsbase)) top = task->thread.fsbase;
    else if (HAS_FIELD(task->thread.uw.tp_value)) top = task->thread.uw.tp_value;
    if (top - stack_pointer >= farthest) return 0;
    if (top - stack_pointer > NEAR_BYTES) find_vma(task, stack_pointer, take_end, &top, 0);
    return top;
}

/* Returns 1, which has the kernel write the sample itself. */
SECTION("perf_event") int copy_stack(void *context) {
    u32 number = get_smp_processor_id();
    struct cpu *cpu = map_lookup_elem(&cpus, &number);
    struct task_struct *task = get_current_task_btf();
    if (!cpu || !task->mm) return 1;

    u64 now = ktime_get_ns(), ids = get_current_pid_tgid(), stack_pointer = task_pt_regs(task)->sp;
    long long credit = cpu->credit + (now - cpu->last_run) / 2;
    u64 top = credit > 0 ? top_of_stack(task, stack_pointer) : 0;
    u64 bytes = top ? top - stack_pointer : UNKNOWN_BYTES;
    cpu->top = stack_pointer + (bytes < max_stack_bytes ? bytes : max_stack_bytes);
    cpu->now = now, cpu->salt = (ids >> 32) * 61, cpu->stops_at_hole = !top;
    cpu->used = cpu->sent = cpu->gap_start = cpu->skipped_from = 0;
    cpu->header = (struct header){stack_pointer, 0};

    /* The innermost block changes all the time, so it is always sent: its size, and its bytes from the
     * stack pointer on. */
    u64 inner = BLOCK - stack_pointer % BLOCK;
    cpu->address = stack_pointer + inner;
    *(u64 *)cpu->entries = probe_read_user(cpu->entries + 8, inner, stack_pointer) ? 0 : inner;
    cpu->used = 8 + ((*(u64 *)cpu->entries + 7) & ~7ULL);

    struct walk walk = {context, cpu};
    loop(3 * SLOTS, take_block, &walk, 0);
    if (cpu->used) flush(&walk);

    cpu->credit = (credit < MAX_CREDIT ? credit : MAX_CREDIT) - (ktime_get_ns() - now);
    cpu->last_run = now;
    return 1;
}

char licence[] SECTION("license") = "Dual MIT/GPL";
