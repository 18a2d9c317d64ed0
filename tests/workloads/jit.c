/* Runs code made at run time: jit STEP..., where a step is a number of seconds to run it for, or
   a name to list it under in the perf map from then on. With "=" before the name the map is written
   anew, and after the step "+" a forked child goes on. The step "#N" lists N other functions. With
   KEEP=FILE in the environment it never idles, and leaves its map, whose path it adds to FILE. */
#include "work.h"
#include <ctype.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Counts its argument down to zero, within a frame that has a frame pointer. */
#ifdef __aarch64__
static const unsigned CODE[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

FUNCTION void run_compiled(void (*code)(long), double seconds) { FOR_SECONDS(seconds) code(500000); }

int main(int count, char **words) {
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    for (int index = 1; index < count; index++) {
        if (isdigit(words[index][0])) {
            run_compiled((void (*)(long))code, atof(words[index]));
            continue;
        }
        if (words[index][0] == '+') {
            if (fork() == 0) continue;
            wait(NULL);
            break;
        }
        if (words[index][0] == '#') {
            FILE *map = fopen(path, "a");
            for (long other = atol(words[index] + 1); other > 0; other--)
                fprintf(map, "%lx 10 %-90s%ld\n", 16 * other, "never run", other);
            fclose(map);
            continue;
        }
        int is_anew = words[index][0] == '=';
        FILE *map = fopen(path, is_anew ? "w" : "a");
        fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof CODE, words[index] + is_anew);
        fclose(map);
        /* Idle while the line is read, so that every sample has one right name. */
        if (!getenv("KEEP")) usleep(700000);
    }
    FILE *kept = getenv("KEEP") ? fopen(getenv("KEEP"), "a") : NULL;
    if (kept) fprintf(kept, "%s\n", path);
    else unlink(path);
    return 0;
}
