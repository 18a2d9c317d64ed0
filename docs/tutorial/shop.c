/* The sample program of docs/tutorial.md: a shop's order server with two performance bugs.
 * It always does the same work, so that two runs can be compared. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PRODUCTS 2000
#define BUCKETS 2
#define BATCHES 100
#define ORDERS_PER_BATCH 1300
#define ITEMS_PER_ORDER 22
#define PAUSE_MICROSECONDS 50000

/* The compiler would otherwise fold a program this small into main. */
#define NOINLINE __attribute__((noinline))

struct product {
    unsigned id;
    int price;
    struct product *next;
};

static struct product products[PRODUCTS], *buckets[BUCKETS];
static int totals[BATCHES * ORDERS_PER_BATCH], orders;
static unsigned signature;

static unsigned next_random(void) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return state >> 33;
}

NOINLINE void load_products(void) {
    for (unsigned id = 0; id < PRODUCTS; id++) {
        products[id] = (struct product){id, 100 + next_random() % 9900, buckets[id % BUCKETS]};
        buckets[id % BUCKETS] = &products[id];
    }
}

NOINLINE struct product *find_product(unsigned id) {
    struct product *product = buckets[id % BUCKETS];
    while (product->id != id)
        product = product->next;
    return product;
}

NOINLINE void sign_receipt(int total) {
    unsigned hash = signature;
    for (int round = 0; round < 2000; round++)
        hash = (hash ^ total) * 16777619;
    signature = hash + 1;
}

NOINLINE void handle_order(void) {
    int total = 0;
    for (int item = 0; item < ITEMS_PER_ORDER; item++)
        total += find_product(next_random() % PRODUCTS)->price;
    sign_receipt(total);
    totals[orders++] = total;
}

int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

NOINLINE void insertion_sort(int *values, int count) {
    for (int sorted = 1; sorted < count; sorted++) {
        int value = values[sorted], at = sorted;
        for (; at > 0 && compare(&values[at - 1], &value) > 0; at--)
            values[at] = values[at - 1];
        values[at] = value;
    }
}

NOINLINE void print_median(void) {
    insertion_sort(totals, orders);
    printf("median order: %d\n", totals[orders / 2]);
}

int main(void) {
    load_products();
    for (int batch = 1; batch <= BATCHES; batch++) {
        for (int order = 0; order < ORDERS_PER_BATCH; order++)
            handle_order();
        if (batch == BATCHES / 2)
            print_median();
        usleep(PAUSE_MICROSECONDS); /* Stands for the wait for the next orders. */
    }
    printf("%d orders, signature %08x\n", orders, signature);
    return 0;
}
