/* stored SECONDS FILE OFFSET...: maps the library at each offset of the file, and runs its entry point
   for so long. It waits for a line first if WAIT is set. With -DNAME=, such a library, which needs no loader. */
#include "work.h"

#ifdef NAME
static FUNCTION void NAME(void) { SPIN(500000); }
FUNCTION void enter(void) { NAME(); STAY(); }
#else
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

static void *load(int file, long start) {
    long page = getpagesize();
    char *base = mmap(NULL, 1 << 22, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (pread(file, &header, sizeof header, start) < 0) exit(1);
    for (int index = 0; index < header.e_phnum; index++) {
        if (pread(file, &segment, sizeof segment, start + header.e_phoff + index * sizeof segment) < 0) exit(1);
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
        mmap(base + (segment.p_vaddr & -page), segment.p_vaddr % page + segment.p_filesz, PROT_READ | PROT_EXEC,
             MAP_PRIVATE | MAP_FIXED, file, start + (segment.p_offset & -page));
    }
    return base + header.e_entry;
}

int main(int count, char **words) {
    void (*entries[count])(void);
    for (int index = 3; index < count; index++) entries[index] = load(open(words[2], O_RDONLY), atol(words[index]));
    if (getenv("WAIT")) ready(), getchar();
    for (int index = 3; index < count; index++) FOR_SECONDS(atof(words[1])) entries[index]();
    return 0;
}
#endif
