/* bpf SECONDS [wait]: loads a BPF program named spinner, and has the kernel run it. With -DCALLS it spends
   half of its time in a second function, and with -DBTF both functions have long names. */
#include "work.h"
#include <linux/bpf.h>
#include <linux/btf.h>
#include <sys/syscall.h>

#define LOOP {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 5000}, {BPF_ALU64 | BPF_SUB | BPF_K, 0, 0, 0, 1}, {BPF_JMP | BPF_JNE | BPF_K, 0, 0, -2, 0}
#define EXIT {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}
#define NAMES "\0int\0outer_with_a_rather_long_name\0inner_with_a_rather_long_name"

static inline int load_types(void) {
    struct { struct btf_header header; unsigned types[19]; char names[sizeof NAMES]; } __attribute__((packed)) btf = {
        {BTF_MAGIC, BTF_VERSION, 0, sizeof btf.header, 0, sizeof btf.types, sizeof btf.types, sizeof NAMES},
        {1, BTF_KIND_INT << 24, 4, 32,
         0, BTF_KIND_FUNC_PROTO << 24, 1,
         0, BTF_KIND_PTR << 24, 1,
         5, BTF_KIND_FUNC << 24, 2,
         35, BTF_KIND_FUNC << 24, 2,
         0, BTF_KIND_CONST << 24, 1},
        NAMES};
    union bpf_attr load = {.btf = (unsigned long)&btf, .btf_size = sizeof btf};
    return syscall(SYS_bpf, BPF_BTF_LOAD, &load, sizeof load);
}

int main(int count, char **words) {
#ifdef CALLS
    struct bpf_insn code[] = {LOOP, {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1}, EXIT, LOOP, EXIT};
#else
    struct bpf_insn code[] = {LOOP, EXIT};
#endif
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = sizeof code / 8, .insns = (unsigned long)code,
                           .license = (unsigned long)"MIT", .prog_name = "spinner"};
#ifdef BTF
    struct bpf_func_info functions[] = {{0, 4}, {5, 5}};
    load.prog_btf_fd = load_types();
    load.func_info = (unsigned long)functions, load.func_info_cnt = 2, load.func_info_rec_size = sizeof *functions;
#endif
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (program < 0) return perror("bpf"), 1;
    if (count > 2) { ready(); getchar(); }
    char packet[64] = {0};
    FOR_SECONDS(atof(words[1])) {
        union bpf_attr run = {.test = {.prog_fd = program, .data_in = (unsigned long)packet, .data_size_in = sizeof packet, .repeat = 1000}};
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run) < 0) return perror("bpf"), 1;
    }
    return 0;
}
