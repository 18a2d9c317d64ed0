/* The BPF sampler's programs. `build` compiles this file. */
#include "kernel.h"
#include "stacks.h"
#include "go.h"
#include "python.h"
#include "frames.h"
#include "waits.h"

/* Runs on each sample of a perf event. It returns 1, which has the kernel write that sample into the
 * CPU's ring, just after the stack. */
SECTION("perf_event") int copy_stack(void *context) {
    struct writer *writer = own_writer(FIRST_SAMPLE_WRITER);
    struct task_struct *task = get_current_task_btf();
    if (writer && task->mm) send_frames(context, &sample_rings, writer, task);
    return 1;
}

char licence[] SECTION("license") = "Dual MIT/GPL";
