/* The program in the pictures: a small text indexer, whose table is compacted from 8 to 10 s. */
#include "work.h"
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

enum { BLOCK = 1 << 14, SLOTS = 1 << 16 };
static unsigned char block[BLOCK];
static unsigned table[SLOTS], spare[SLOTS];

static inline unsigned rotate(unsigned value, int bits) {
    return value << bits | value >> (32 - bits);
}

FUNCTION unsigned hash_block(const unsigned char *bytes, int size) {
    unsigned hash = 2166136261;
    for (int at = 0; at < size; at++) {
        hash = rotate(hash ^ bytes[at], 5);
        hash *= 16777619;
    }
    return hash;
}

FUNCTION void read_chunk(int source) { if (read(source, block, BLOCK) < 0) exit(1); }

FUNCTION void split_words(void) {
    for (int at = 0; at + 16 < BLOCK; at += 1 + block[at] % 16) table[hash_block(block + at, 12) % SLOTS]++;
}

FUNCTION void index_file(int source) {
    read_chunk(source);
    for (int pass = 0; pass < 5; pass++) table[hash_block(block, BLOCK) % SLOTS]++;
    split_words();
    STAY();
}

FUNCTION void verify(void) { table[0] ^= hash_block(block, BLOCK); }

FUNCTION void write_summary(int sink) {
    char line[64];
    for (int slot = 0; slot < 80; slot++)
        if (write(sink, line, snprintf(line, sizeof line, "%d %.2f\n", slot, table[slot] / 7.0)) < 0) exit(1);
}

FUNCTION void sort_slots(int count) {
    for (int next = 1; next < count; next++) {
        unsigned moved = spare[next];
        int place = next;
        for (; place > 0 && spare[place - 1] > moved; place--) spare[place] = spare[place - 1];
        spare[place] = moved;
    }
}

FUNCTION void compact_table(void) {
    for (int slot = 0; slot < SLOTS; slot++) spare[slot] = table[slot] + SLOTS - slot;
    sort_slots(4096);
    STAY();
}

FUNCTION void *compactor(void *unused) {
    pthread_setname_np(pthread_self(), "compactor");
    sleep(8);
    FOR_SECONDS(2) compact_table();
    return unused;
}

int main(void) {
    int source = open("/dev/urandom", O_RDONLY), sink = open("/dev/null", O_WRONLY);
    pthread_t thread;
    pthread_create(&thread, NULL, compactor, NULL);
    FOR_SECONDS(60) {
        index_file(source);
        verify();
        write_summary(sink);
    }
    return 0;
}
