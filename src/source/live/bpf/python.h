/* Captures the Python frames of the current thread. `runtime/python/capture.rs` does the same from outside. */

#define MAX_FRAMES 1024
#define MAX_THREADS 1024
#define NAME_TAIL 48
/* The C library's record of a thread is at, or just below, the thread's register for local storage. */
#define THREAD_RECORD_BYTES 4096
#define ABSENT (~0ULL)

/* After the first two, which are addresses, nearly all are the offsets of fields. */
struct recipe {
    u64 stack_start, first_interpreter;
    u64 next_interpreter, first_thread, next_thread, thread_pointer, thread_frame, cframe_frame;
    u64 frame_bytes, frame_caller, frame_code, frame_position, frame_mark, entry_mark;
    u64 code_bytes, code_name, code_file, code_first_line, code_lines, string_length, ascii_data;
};

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOCATION);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct recipe);
} recipes SECTION(".maps");

struct captured_frame {
    u64 code, fingerprint, position, is_entry;
};

/* It takes the place of a writer's entries, once the stack has been sent. */
struct capture {
    u64 is_whole;
    struct captured_frame frames[MAX_FRAMES];
    u64 count, thread_pointer, interpreter, thread, frame;
    u64 tail[NAME_TAIL / 8];
    unsigned char object[256 + 8];
};
_Static_assert(sizeof(struct capture) <= RECORD_BYTES + BLOCK, "it fits");

struct python_walk {
    struct capture *capture;
    struct recipe *recipe;
};

INLINE u64 field(struct capture *capture, u64 offset) { return *(u64 *)&capture->object[offset & 0xff]; }

/* A thread has a state in each interpreter that it has entered. The newest one with frames is taken. */
static long find_frame(u32 turn, struct python_walk *walk) {
    struct capture *capture = walk->capture;
    struct recipe *recipe = walk->recipe;
    u64 thread = capture->thread;
    if (!thread) {
        if (!capture->interpreter) return 1;
        capture->thread = user_word(capture->interpreter + recipe->first_thread);
        capture->interpreter = user_word(capture->interpreter + recipe->next_interpreter);
        return 0;
    }
    if (capture->thread_pointer - user_word(thread + recipe->thread_pointer) < THREAD_RECORD_BYTES) {
        u64 frame = user_word(thread + recipe->thread_frame);
        capture->frame = frame && recipe->cframe_frame != ABSENT ? user_word(frame + recipe->cframe_frame) : frame;
        if (capture->frame) return 1;
    }
    capture->thread = user_word(thread + recipe->next_thread);
    return 0;
}

INLINE u64 fingerprint(struct capture *capture, struct recipe *recipe, u64 code) {
    if (probe_read_user(capture->object, recipe->code_bytes & 0xff, code)) return 0;
    u64 name = field(capture, recipe->code_name), length = user_word(name + recipe->string_length);
    u64 sum = mix(mix(mix(name, field(capture, recipe->code_file)), field(capture, recipe->code_lines)), length);
    sum = mix(sum, (u32)field(capture, recipe->code_first_line));
    u64 size = length < NAME_TAIL ? length : NAME_TAIL;
    OPAQUE(size);
    __builtin_memset(capture->tail, 0, NAME_TAIL);
    if (size > NAME_TAIL || probe_read_user(capture->tail, size, name + recipe->ascii_data + length - size)) return 0;
#pragma clang loop unroll(full)
    for (int index = 0; index < NAME_TAIL / 8; index++) sum = mix(sum, capture->tail[index]);
    return sum;
}

static long take_frame(u32 turn, struct python_walk *walk) {
    struct capture *capture = walk->capture;
    struct recipe *recipe = walk->recipe;
    u64 count = capture->count;
    OPAQUE(count);
    if (count >= MAX_FRAMES || !capture->frame) return 1;
    if (probe_read_user(capture->object, recipe->frame_bytes & 0xff, capture->frame)) return 1;
    struct captured_frame *frame = &capture->frames[count];
    frame->is_entry = (unsigned char)field(capture, recipe->frame_mark) >= recipe->entry_mark;
    frame->code = frame->is_entry && recipe->entry_mark > 1 ? 0 : field(capture, recipe->frame_code) & ~7ULL;
    frame->position = field(capture, recipe->frame_position);
    capture->frame = field(capture, recipe->frame_caller);
    capture->count = count + 1;
    frame->fingerprint = frame->code ? fingerprint(capture, recipe, frame->code) : 0;
    return 0;
}

/* A new fork has yet to get a recipe, and its parent's fits. After an exec, neither does. */
INLINE struct recipe *recipe_of(struct task_struct *task) {
    struct recipe *recipe = task_storage_get(&recipes, task->group_leader, 0, 0);
    if (!recipe) recipe = task_storage_get(&recipes, task->real_parent->group_leader, 0, 0);
    return recipe && recipe->stack_start == task->mm->start_stack ? recipe : 0;
}

INLINE void send_python_frames(void *context, void *rings, struct writer *writer, struct task_struct *task) {
    struct capture *capture = (struct capture *)writer->entries;
    struct recipe *recipe = recipe_of(task);
    if (!recipe || writer->credit < 0) return;
    struct python_walk walk = {capture, recipe};
    capture->count = capture->thread = capture->frame = 0;
    capture->thread_pointer = thread_pointer(task);
    capture->interpreter = user_word(recipe->first_interpreter);
    loop(MAX_THREADS, find_frame, &walk, 0);
    if (!capture->frame) return;
    loop(MAX_FRAMES, take_frame, &walk, 0);
    capture->is_whole = !capture->frame;
    u64 size = sizeof writer->header + 8 + capture->count * sizeof(struct captured_frame);
    OPAQUE(size);
    if (size > sizeof writer->header + 8 + sizeof capture->frames) return;
    writer->header.number = FRAMES_RECORD;
    perf_event_output(context, rings, CURRENT_CPU, &writer->header, size);
}
