/* 60% in hash_block under index_file, 30% in parse_line under load_config, 10% in checksum under
   verify. The shares are of CPU time, so they hold on a busy machine too. */
#include "work.h"

FUNCTION void hash_block(double seconds) { BURN(seconds); /* the hot line */ }
FUNCTION void parse_line(double seconds) { BURN(seconds); }
FUNCTION void checksum(double seconds) { BURN(seconds); }

FUNCTION void index_file(double seconds) { hash_block(seconds); STAY(); }
FUNCTION void load_config(double seconds) { parse_line(seconds); STAY(); }
FUNCTION void verify(double seconds) { checksum(seconds); STAY(); }

int main(int count, char **words) {
    FOR_SECONDS(atof(words[1])) {
        index_file(0.060);
        load_config(0.030);
        verify(0.010);
    }
    return count > 2 ? atoi(words[2]) : 0;
}
