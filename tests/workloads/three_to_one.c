/* Three times as many instructions in heavy as in light, with no system call between. */
#include "work.h"

FUNCTION void heavy(void) { SPIN(15000000); }
FUNCTION void light(void) { SPIN(5000000); }
FUNCTION void call_heavy(void) { heavy(); STAY(); }
FUNCTION void call_light(void) { light(); STAY(); }

int main(int count, char **words) {
    for (int round = count > 1 ? atoi(words[1]) : 1; round > 0; round--) {
        call_heavy();
        call_light();
    }
}
