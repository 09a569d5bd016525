/* Prints how many times the signals arrived, a while after the first. */
#include "case.h"

static volatile sig_atomic_t count;

static void on_signal(int number) {
    (void)number;
    count++;
}

int main(void) {
    CUdeviceptr buffer;
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    start_device(0);
    CHECK(cuMemAlloc_v2(&buffer, MIB));
    puts("waiting");
    fflush(stdout);
    for (int waited = 0; !count && waited < 3000; waited++)
        pause_ms(10);
    for (int waited = 0; waited < 50; waited++)
        pause_ms(10);
    printf("signals %d\n", count);
    return 7;
}
