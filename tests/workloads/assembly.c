/* Hand-written x86-64 code: assembly CASE SECONDS. */
#include "work.h"
#include <sched.h>
#include <string.h>

__asm__(
    /* No size, no type and no unwind entry. A function without a symbol follows, which it calls last. */
    ".text\n.globl labelled\nlabelled: push %rbx; mov $200000, %ecx; jmp check\n"
    "again: dec %ecx\n"
    "check: test %ecx, %ecx; jnz again; call helper; pop %rbx; jmp .Lnameless\n"
    ".Lnameless: mov $200000, %ecx\n1: dec %ecx; jnz 1b; ret\n"
    "helper: mov $200000, %ecx\n1: dec %ecx; jnz 1b; ret\n"

    /* As OpenSSL's SHA-512 does, it moves its stack pointer in a loop, and keeps the old one just below. */
    ".globl sliding\n.type sliding, @function\nsliding: .cfi_startproc\n"
    "mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
    "push %rbx; .cfi_offset %rbx, -16\n"
    "sub $1024, %rsp; and $-1024, %rsp; add $640, %rsp; mov %rax, 24(%rsp); mov %rax, -8(%rsp)\n"
    ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8\n"
    "xor %eax, %eax; mov $4, %ebx\n"
    "1: mov -8(%rsp), %rcx; mov %rcx, -136(%rsp); lea -128(%rsp), %rsp; mov $100000, %ecx\n"
    "2: dec %ecx; jnz 2b; dec %ebx; jnz 1b\n"
    "mov 536(%rsp), %rsi; mov -8(%rsi), %rbx; mov %rsi, %rsp; .cfi_def_cfa %rsp, 8\n"
    "ret; .cfi_endproc\n.size sliding, . - sliding\n"

    /* Its unwind entry does not know of what it pushes, which looks like a return address. */
    ".globl misdescribed\n.type misdescribed, @function\nmisdescribed: .cfi_startproc\n"
    "push $1; lea 3f(%rip), %rax; push %rax; mov $400000, %ecx\n1: dec %ecx; jnz 1b; add $16, %rsp; ret\n"
    ".cfi_endproc\n.size misdescribed, . - misdescribed\n"

    /* It never runs, and ends with the process. The next function has only a local label. */
    ".globl fatal\nfatal: call helper\n3: mov $231, %eax; syscall\n"
    "after_fatal: mov $400000, %ecx\n1: dec %ecx; jnz 1b; ret\n"

    /* Nothing in its code says where its return address is, and a caller's frame pointer is still set. */
    ".globl opaque\n.type opaque, @function\nopaque: sub %rdi, %rsp; mov $400000, %ecx\n"
    "1: dec %ecx; jnz 1b; add %rdi, %rsp; ret\n.size opaque, . - opaque\n"

    /* begin(flags, stack, function), with an unwind entry that does not know of the new stack. */
    ".globl begin\n.type begin, @function\nbegin: .cfi_startproc\n"
    "mov %rdx, %r9; mov $56, %eax; syscall; test %eax, %eax; jz 1f; ret\n"
    "1: call *%r9; mov $60, %eax; syscall; hlt\n.cfi_endproc\n.size begin, . - begin\n");

void after_fatal(void), labelled(void), sliding(void), misdescribed(void), opaque(long), begin(long, void *, void (*)(void));

static double seconds;
static volatile int is_done;

FUNCTION void caller(const char *name) {
    FOR_SECONDS(seconds) {
        if (!strcmp(name, "labelled")) labelled();
        if (!strcmp(name, "after_fatal")) after_fatal();
        if (!strcmp(name, "sliding")) sliding();
        if (!strcmp(name, "misdescribed")) misdescribed();
        if (!strcmp(name, "opaque")) opaque(64);
    }
}

FUNCTION void cloned(void) {
    BURN(seconds);
    is_done = 1;
}

int main(int argc, char **argv) {
    static _Alignas(16) char stack[1 << 16];
    seconds = atof(argv[2]);
    if (strcmp(argv[1], "clone")) return caller(argv[1]), 0;
    begin(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, stack + sizeof stack - 64, cloned);
    while (!is_done) usleep(20000);
}
