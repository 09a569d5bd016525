/* Reaches one call at one stack address by more routes than the hook can keep there, in a seeded
 * order. Each route has a size of its own. Prints how often each size was asked for. */
#include "case.h"

#include <alloca.h>

#define LINES 12
#define CALLERS 4
#define PADDING 512

static int counts[LINES * CALLERS];

static void take(int route) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, (route + 1) * 2 * MIB));
    CHECK(cuMemFree_v2(buffer));
    counts[route]++;
}

#define LINE(n) (line == (n) ? take((caller * LINES) + (n)) : (void)0)

static void choose_line(int caller, int line) {
    *(volatile char *)alloca(PADDING - (64 * caller)) = 0;
    LINE(0), LINE(1), LINE(2), LINE(3), LINE(4), LINE(5);
    LINE(6), LINE(7), LINE(8), LINE(9), LINE(10), LINE(11);
}

/* The two paddings add up to the same, so the return addresses lie in different places. */
static void pad(int caller, int line) {
    *(volatile char *)alloca(64 * (caller + 1)) = 0;
    choose_line(caller, line);
}

#define CALLER(n) (caller == (n) ? pad(n, rand() % LINES) : (void)0)

int main(void) {
    start_device(0);
    srand(1);
    for (int round = 0; round < 1500; round++) {
        int caller = rand() % CALLERS;
        CALLER(0), CALLER(1), CALLER(2), CALLER(3);
    }
    for (int route = 0; route < LINES * CALLERS; route++)
        printf("%d %d\n", (route + 1) * 2, counts[route]);
}
