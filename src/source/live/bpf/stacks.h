/* Writes the part of the current thread's user stack that is in use into a ring. `copies.rs` reads it.
 *
 * The stack is taken in blocks. Each writer remembers a checksum of the blocks that it has sent, and its
 * reader keeps the blocks. A block that has not changed is named, and not sent again. A block may be
 * left out, which can cut the stack but never changes a caller. */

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

/* Where each kind of writer starts. */
volatile const u32 first_wait_writer = 1;
#define FIRST_SAMPLE_WRITER 0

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
/* In place of a number, for a record that is no part of a stack. */
#define WAIT_RECORD (~0ULL)
#define FRAMES_RECORD (~1ULL)
/* Says that the stack before it is a suspended goroutine's, and belongs to the next. */
#define SUSPENDED_RECORD (~2ULL)

/* A CPU has one for its samples, and one for its waits. The first can interrupt the second. */
struct writer {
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
    MAP_TYPE(value, struct writer);
} writers SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u32);
} sample_rings SECTION(".maps"), wait_rings SECTION(".maps");

struct walk {
    void *context, *rings;
    struct writer *writer;
};

INLINE u64 user_word(u64 address) {
    u64 word;
    return probe_read_user(&word, sizeof word, address) ? 0 : word;
}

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

INLINE u64 slot_of(struct writer *writer, u64 address) { return (address / BLOCK + writer->salt) % SLOTS; }

/* If the ring is full, the reader lacks blocks that we take for sent. */
INLINE int flush(struct walk *walk) {
    struct writer *writer = walk->writer;
    u64 used = writer->used;
    if (used > sizeof writer->entries) return -1;
    if (perf_event_output(walk->context, walk->rings, CURRENT_CPU, &writer->header, sizeof writer->header + used)) {
        writer->valid_since = writer->now + 1;
        writer->used = 0;
        return -1;
    }
    writer->header.number++;
    writer->used = 0;
    return 0;
}

/* Takes the block at `writer->address`, and moves on. Returns 1 to stop.
 *
 * A gap is a run of blocks that were never touched or hold no address: the inside of a large frame.
 * It is skipped unread while the block above it, which holds that frame's return address, is unchanged. */
static long take_block(u32 turn, struct walk *walk) {
    struct writer *writer = walk->writer;
    if (writer->address >= writer->top || (writer->used > RECORD_BYTES && flush(walk))) return 1;
    u64 address = writer->address, skipped_from = writer->skipped_from, used = writer->used, index = slot_of(writer, address);
    OPAQUE(used);
    if (used > RECORD_BYTES) return 1;
    struct slot *slot = &writer->slots[index];
    if (!skipped_from && !writer->gap_start && slot->gap_start == address && writer->now - slot->gap_read_at < GAP_LIFE
        && slot->gap_end < writer->top) {
        writer->skipped_from = address;
        writer->address = slot->gap_end;
        return 0;
    }

    struct entry *entry = (struct entry *)&writer->entries[used];
    u64 *words = (u64 *)(entry + 1);
    int is_read = !probe_read_user(words, BLOCK, address);
    u64 sum = is_read ? checksum(words) : 0;
    int is_unchanged = is_read && sum == slot->checksum && slot->used_at >= writer->valid_since
        && writer->now - slot->used_at < SLOT_LIFE;
    writer->skipped_from = 0;
    struct slot *skipped = &writer->slots[slot_of(writer, skipped_from)];
    if (skipped_from && sum != skipped->gap_checksum) {
        skipped->gap_start = 0;
        writer->address = skipped_from;
        return 0;
    }
    writer->address = address + BLOCK;
    if (!is_unchanged && !(is_read && has_addresses(words))) {
        if (!writer->gap_start) writer->gap_start = address;
        return !is_read && writer->stops_at_hole;
    }
    if (writer->gap_start) {
        struct slot *first = &writer->slots[slot_of(writer, writer->gap_start)];
        first->gap_start = writer->gap_start, first->gap_end = address;
        first->gap_read_at = writer->now, first->gap_checksum = sum;
        writer->gap_start = 0;
    }
    if (!is_unchanged && (writer->sent += BLOCK) > max_sent_bytes) return 1;
    *entry = (struct entry){address, sum, index, !is_unchanged};
    writer->used = used + sizeof *entry + (is_unchanged ? 0 : BLOCK);
    slot->checksum = sum, slot->used_at = writer->now;
    return 0;
}

static long take_end(struct task_struct *task, struct vm_area_struct *area, u64 *top) {
    if (area->vm_end < *top) *top = area->vm_end;
    return 0;
}

INLINE u64 thread_pointer(struct task_struct *task) {
    if (HAS_FIELD(task->thread.fsbase)) return task->thread.fsbase;
    return HAS_FIELD(task->thread.uw.tp_value) ? task->thread.uw.tp_value : 0;
}

/* The first thread's frames end where its arguments begin. Other threads have their thread-local
 * storage just above their stack. Returns 0 for a stack that is neither. */
INLINE u64 top_of_stack(struct task_struct *task, u64 stack_pointer) {
    const u64 farthest = 1 << 27;
    u64 top = task->mm->start_stack;
    /* A 32-bit process has its other threads' stacks that near to the first. */
    if (top - stack_pointer < (top >> 32 ? farthest : NEAR_BYTES)) return top + 8;
    top = top - stack_pointer < farthest ? top + 8 : thread_pointer(task);
    if (top - stack_pointer >= farthest) return 0;
    if (top - stack_pointer > NEAR_BYTES) find_vma(task, stack_pointer, take_end, &top, 0);
    return top;
}

INLINE struct writer *own_writer(u32 first) {
    u32 index = first + get_smp_processor_id();
    return map_lookup_elem(&writers, &index);
}

/* `top` is 0 if it is not known. */
INLINE void send_stack(struct walk *walk, u64 stack_pointer, u64 top) {
    struct writer *writer = walk->writer;
    u64 ids = get_current_pid_tgid(), bytes = top ? top - stack_pointer : UNKNOWN_BYTES;
    writer->top = stack_pointer + (bytes < max_stack_bytes ? bytes : max_stack_bytes);
    writer->salt = (ids >> 32) * 61, writer->stops_at_hole = !top;
    writer->used = writer->sent = writer->gap_start = writer->skipped_from = 0;
    writer->header = (struct header){stack_pointer, 0};

    /* The innermost block changes all the time, so it is always sent: its size, and its bytes from the
     * stack pointer on. */
    u64 inner = BLOCK - stack_pointer % BLOCK;
    writer->address = stack_pointer + inner;
    *(u64 *)writer->entries = probe_read_user(writer->entries + 8, inner, stack_pointer) ? 0 : inner;
    writer->used = 8 + ((*(u64 *)writer->entries + 7) & ~7ULL);

    loop(3 * SLOTS, take_block, walk, 0);
    if (writer->used) flush(walk);
}
