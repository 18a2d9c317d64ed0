/* dumped STEP...: runs code made at run time. A number runs it for so many seconds, and
     =NAME    describes it in the jitdump, with line 7 for its first instruction and line 8 for its loop
     @FILE    puts it into that mapped file, which starts as a PE file does. "-" deletes the file
     :NAME    lists it in the perf map, whose path it adds to the file "maps"
     #N       describes N other functions
     move     moves it, and "back" runs what is at its old address
     tear     cuts the last record short
     fork     goes on in a child
     wait     waits for a line
   The environment can make the dump BUFFERED, its times CYCLES, and its lines SHIFTED as V8's are. */
#include "work.h"
#include <ctype.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Counts its argument down to zero, within a frame that has a frame pointer. */
#ifdef __aarch64__
static const unsigned CODE[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif
#define ANY (PROT_READ | PROT_WRITE | PROT_EXEC)
#define PUT(type, ...) fwrite((type[]){__VA_ARGS__}, sizeof (type[]){__VA_ARGS__}, 1, dump)

static FILE *dump;

static void begin(uint32_t kind, uint32_t size) {
    if (!dump) {
        char path[64];
        snprintf(path, sizeof path, "jit-%d.dump", getpid());
        dump = fopen(path, "w+");
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
        PUT(uint32_t, 0x4a695444, 1, 40, 0, 0, getpid());
        PUT(uint64_t, 0, !!getenv("CYCLES"));
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    PUT(uint32_t, kind, 16 + size);
    PUT(uint64_t, now.tv_sec * 1000000000ull + now.tv_nsec);
}

static void describe(uint64_t code, const char *name) {
    begin(2, 16 + 2 * (16 + sizeof "made.js"));
    PUT(uint64_t, code, 2);
    for (int index = 0; index < 2; index++) {
        PUT(uint64_t, code + 4 * index + (getenv("SHIFTED") ? 0x40 : 0));
        PUT(uint32_t, 7 + index, 0);
        fwrite("made.js", sizeof "made.js", 1, dump);
    }
    begin(0, 40 + strlen(name) + 1 + sizeof CODE);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, code, code, sizeof CODE, 0);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(CODE, sizeof CODE, 1, dump);
}

static char *place(char *code) {
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    return code;
}

FUNCTION void run(char *code, double seconds) { FOR_SECONDS(seconds) ((void (*)(long))code)(500000); }

int main(int count, char **words) {
    char *code = place(mmap(NULL, 4096, ANY, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), *file = NULL, path[64];
    for (char **step = words + 1; *step; step++) {
#define IS(word) !strcmp(*step, word)
        if (isdigit(**step)) run(code, atof(*step));
        if (**step == '=') describe((uint64_t)code, *step + 1);
        if (**step == '#') for (long other = atol(*step + 1); other > 0; other--) describe(64 * other, "never run");
        if (**step == '@') {
            int opened = open(file = *step + 1, O_RDWR | O_CREAT, 0600);
            if (write(opened, "MZ", 2) < 0 || ftruncate(opened, 4096)) return 1;
            code = place((char *)mmap(NULL, 4096, ANY, MAP_SHARED, opened, 0) + 256);
        }
        if (IS("-")) unlink(file);
        if (**step == ':') {
            snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
            dprintf(creat(path, 0644), "%lx %zx %s\n", (long)code, sizeof CODE, *step + 1);
            dprintf(open("maps", O_WRONLY | O_CREAT | O_APPEND, 0644), "%s\n", path);
        }
        if (IS("move")) {
            begin(1, 48);
            PUT(uint32_t, getpid(), getpid());
            PUT(uint64_t, (uint64_t)code + 256, (uint64_t)code, (uint64_t)code + 256, sizeof CODE, 0);
            code = place(code + 256);
        }
        if (IS("back")) code -= 256;
        if (IS("tear") && (fflush(dump) || ftruncate(fileno(dump), ftell(dump) - sizeof CODE - 3))) return 1;
        if (IS("fork") && fork()) return wait(NULL) < 0;
        if (IS("wait")) ready(), getchar();
        if (dump && !getenv("BUFFERED")) fflush(dump);
    }
    return 0;
}
