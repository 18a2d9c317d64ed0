/* bpf SECONDS [wait]: loads a BPF program named spinner, and has the kernel run it. */
#include "work.h"
#include <linux/bpf.h>
#include <sys/syscall.h>

int main(int count, char **words) {
    struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 5000},
        {BPF_ALU64 | BPF_SUB | BPF_K, 0, 0, 0, 1},
        {BPF_JMP | BPF_JNE | BPF_K, 0, 0, -2, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 4, .insns = (unsigned long)code,
                           .license = (unsigned long)"MIT", .prog_name = "spinner"};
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
