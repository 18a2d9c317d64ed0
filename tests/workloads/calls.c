/* Labelled places for a test to write into a recording as calls. It is not run. */
#define CALL(label) __asm__ volatile(".globl " #label "\n" #label ": .fill 8, 1, 0")
volatile int sink;

void callee(void) { CALL(in_callee); }

/* The call is its first instruction, so the byte before is not in it. */
static inline __attribute__((always_inline)) void inlined(void) { CALL(in_caller); }

void caller(void) {
    sink = 1;
    inlined();
}

int main(void) { CALL(in_main); }
