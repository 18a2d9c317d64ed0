/* All that is sent of a thread: its stack, and then the frames that are not on it. */

INLINE void send_frames(void *context, void *rings, struct writer *writer, struct task_struct *task) {
    u64 now = ktime_get_ns();
    long long credit = writer->credit + (now - writer->last_run) / 2;
    writer->credit = credit < MAX_CREDIT ? credit : MAX_CREDIT;
    writer->now = writer->last_run = now;
    send_stack(context, rings, writer, task);
    send_python_frames(context, rings, writer, task);
    writer->credit -= ktime_get_ns() - now;
}
