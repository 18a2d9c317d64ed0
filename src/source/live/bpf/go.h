/* Goroutines on x86-64. Their stacks are on the heap, and the runtime leaves them for a stack of the thread's. */

/* The start of the runtime's record `g`, which has been the same since Go 1.11. */
struct goroutine {
    u64 stack_bottom, stack_top, unused[4], thread, saved_stack_pointer, saved_ip;
};

/* The thread's record `m` starts with its own `g`. It has the current one somewhere here, by version. */
#define FIRST_CURRENT_OFFSET 176
#define CURRENT_PLACES 4

INLINE int holds(struct goroutine *g, u64 stack_pointer) {
    return g->stack_bottom <= stack_pointer && stack_pointer < g->stack_top && g->thread;
}

/* Returns the address of the `g` whose stack is in use, or 0. Any program may have anything in that place. */
INLINE u64 running_goroutine(struct task_struct *task, u64 stack_pointer, struct goroutine *g) {
    u64 address = HAS_FIELD(task->thread.fsbase) ? user_word(task->thread.fsbase - 8) : 0;
    if (address < BLOCK || address >> 47 || address % 16 || probe_read_user(g, sizeof *g, address)) return 0;
    return holds(g, stack_pointer) && user_word(user_word(g->thread) + 48) == g->thread ? address : 0;
}

/* If `g` is the thread's own, it becomes the goroutine that the thread works for. */
INLINE int find_suspended(u64 address, struct goroutine *g) {
    u64 thread = g->thread;
    if (user_word(thread) != address) return 0;
#pragma clang loop unroll(full)
    for (int index = 0; index < CURRENT_PLACES; index++) {
        u64 other = user_word(thread + FIRST_CURRENT_OFFSET + 8 * index);
        if (other && other != address && !probe_read_user(g, sizeof *g, other) && g->thread == thread)
            return holds(g, g->saved_stack_pointer);
    }
    return 0;
}
