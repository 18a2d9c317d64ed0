/* Processes that differ in their command lines. Any words after SECONDS only fill that line.
     commands spin SECONDS ...    spins in `second`
     commands exec SECONDS ...    spins in `first`, then executes itself as: commands spin 0.4 after
     commands fork SECONDS ...    its children spin in `second`, and do not exec
     commands title SECONDS ...   spins, and a third of the way rewrites its title
     commands grow SECONDS ...    takes 64 MiB more, a third of the way */
#include "work.h"
#include <string.h>
#include <sys/wait.h>

FUNCTION void first(double seconds) { BURN(seconds); }
FUNCTION void second(double seconds) { BURN(seconds); }
char *volatile taken;

int main(int count, char **words) {
    char mode = words[1][0];
    double seconds = atof(words[2]);
    if (mode == 'e') {
        first(seconds);
        execl(words[0], words[0], "spin", "0.4", "after", NULL);
    } else if (mode == 'f') {
        for (int child = 0; child < 20; child++) {
            if (fork() == 0) return second(seconds), 0;
            wait(NULL);
        }
        usleep(400000);
    } else {
        second(seconds / 3);
        if (mode == 't') strncpy(words[0], "commands: idle", strchr(words[count - 1], 0) - words[0]);
        if (mode == 'g') memset(taken = malloc(64 << 20), 1, 64 << 20);
        second(seconds / 3);
        usleep(mode == 's' ? 300000 : 1300000);
        second(seconds / 3);
    }
    return 0;
}
