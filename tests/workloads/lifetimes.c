/* Processes and threads that come and go: lifetimes CASE SECONDS [PROGRAM...]. */
#include "work.h"
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static double seconds;

FUNCTION void in_parent(void) { BURN(seconds); }
FUNCTION void in_child(void) { BURN(seconds); }
FUNCTION void before_rename(void) { BURN(seconds); }
FUNCTION void after_rename(void) { BURN(seconds); }

FUNCTION void *renamed_thread(void *unused) {
    pthread_setname_np(pthread_self(), "first");
    before_rename();
    pthread_setname_np(pthread_self(), "sec\033[2J;\377");
    after_rename();
    return unused;
}

FUNCTION void *survivor(void *unused) {
    ready();
    getchar();
    in_child();
    return unused;
}

static void run_with_pid(pid_t pid, char *program, char *argument) {
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = pid ? (unsigned long)&pid : 0, .set_tid_size = pid != 0};
    long child = syscall(SYS_clone3, &how, sizeof how);
    if (child < 0) exit(1);
    if (child == 0) _exit(execl(program, program, argument, NULL));
    printf("%ld\n", child);
    waitpid(child, NULL, 0);
    if (pid == 0) run_with_pid(child, getenv("SECOND"), argument);
}

int main(int count, char **words) {
    const char *name = words[1];
    pthread_t thread;
    seconds = atof(words[2]);
    if (!strcmp(name, "fork")) {
        if (fork() == 0) in_child(); else { in_parent(); wait(NULL); }
    } else if (!strcmp(name, "exec")) {
        in_parent();
        execl(words[3], words[3], words[2], NULL);
    } else if (!strcmp(name, "reuse")) {
        run_with_pid(0, words[3], words[2]);
    } else if (!strcmp(name, "thread")) {
        if (count > 3) { ready(); getchar(); }
        pthread_create(&thread, NULL, renamed_thread, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(name, "orphan")) {
        pthread_create(&thread, NULL, survivor, NULL);
        pthread_exit(NULL);
    }
    return 0;
}
