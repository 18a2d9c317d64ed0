/* moved STEP...: puts other pages where a function is. A number runs it for so many seconds, and
     LIB.so   takes the function from that library, and "close" closes it
     copy     copies its page onto an anonymous one, "all" does so with its whole segment, and "file" onto a deleted file
     other    maps a page with other code there, and "write" writes that without a new mapping
     list     lists it in the perf map, whose path it adds to the file "maps"
     wait     waits for a line
   With -DLIBRARY, that library. */
#include "work.h"

/* The callers must not share its page. */
FUNCTION __attribute__((aligned(65536))) void original(long turns) { SPIN(turns); }
FUNCTION __attribute__((aligned(65536))) void on_a_later_page(void) { STAY(); }

#ifndef LIBRARY
#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __aarch64__
static const unsigned OTHER[] = {0xd503201f, 0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
static const unsigned char OTHER[] = {0x90, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif
#define ANY (PROT_READ | PROT_WRITE | PROT_EXEC)

static void copy(char *start, size_t size, int file) {
    if (file >= 0 && (unlink("pages") || ftruncate(file, size))) exit(1);
    char *pages = mmap(NULL, size, ANY, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    memcpy(pages, start, size);
    __builtin___clear_cache(pages, pages + size);
    if (mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start) exit(1);
    /* The kernel reports a change of protection, but not a move. */
    mprotect(start, size, PROT_READ | PROT_EXEC);
    mprotect(start, size, ANY);
}

static void copy_mapping(char *code) {
    char *start, *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%p-%p%*[^\n]", &start, &end) == 2 && end <= code) {}
    copy(start, end - start, -1);
}

FUNCTION void run(char *code, double seconds) { FOR_SECONDS(seconds) ((void (*)(long))code)(500000); }

int main(int count, char **words) {
    long page = getpagesize();
    char *code = (char *)original, path[64];
    void *library = NULL;
    for (char **step = words + 1; *step; step++) {
#define IS(word) !strcmp(*step, word)
        if (isdigit(**step)) run(code, atof(*step));
        if (strstr(*step, ".so")) code = dlsym(library = dlopen(*step, RTLD_NOW), "original");
        if (IS("close")) dlclose(library);
        if (IS("copy")) copy(code, page, -1);
        if (IS("all")) copy_mapping(code);
        if (IS("file")) copy(code, page, open("pages", O_RDWR | O_CREAT, 0600));
        if (IS("other")) mmap(code, page, ANY, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        if (IS("other") || IS("write")) memcpy(code, OTHER, sizeof OTHER), __builtin___clear_cache(code, code + page);
        if (IS("wait")) ready(), getchar();
        if (IS("list")) {
            snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
            dprintf(creat(path, 0644), "%lx %zx listed\n", (long)code, sizeof OTHER);
            dprintf(open("maps", O_WRONLY | O_CREAT | O_APPEND, 0644), "%s\n", path);
        }
    }
    return 0;
}
#endif
