/* All that is sent of a thread: a goroutine that it has suspended, its stack, and the frames that are on none. */

INLINE void send_stacks(struct walk *walk, struct task_struct *task) {
    struct goroutine g;
    u64 stack_pointer = task_pt_regs(task)->sp, top = 0;
    if (walk->writer->credit > 0) {
        u64 running = running_goroutine(task, stack_pointer, &g);
        top = running && user_word(g.thread) != running ? g.stack_top : top_of_stack(task, stack_pointer);
        if (running && find_suspended(running, &g)) {
            u64 record[] = {stack_pointer, SUSPENDED_RECORD, g.saved_ip};
            send_stack(walk, g.saved_stack_pointer, g.stack_top);
            perf_event_output(walk->context, walk->rings, CURRENT_CPU, record, sizeof record);
        }
    }
    send_stack(walk, stack_pointer, top);
}

INLINE void send_frames(void *context, void *rings, struct writer *writer, struct task_struct *task) {
    u64 now = ktime_get_ns();
    long long credit = writer->credit + (now - writer->last_run) / 2;
    writer->credit = credit < MAX_CREDIT ? credit : MAX_CREDIT;
    writer->now = writer->last_run = now;
    struct walk walk = {context, rings, writer};
    send_stacks(&walk, task);
    send_python_frames(context, rings, writer, task);
    writer->credit -= ktime_get_ns() - now;
}
