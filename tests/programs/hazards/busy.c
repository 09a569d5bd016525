/* Threads that never wait: in the allocator, the loader, the driver and arithmetic. Each checks its
 * own results until the file "stop" exists. Prints the longest that the arithmetic was held up. */
#include "case.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <time.h>

static bool is_over;
#define UNTIL_OVER while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED))

static void *churn_heap(void *unused) {
    UNTIL_OVER {
        for (size_t size = 64; size < MIB; size *= 3) {
            volatile char *block = malloc(size);
            block[size - 1] = 7;
            EXPECT(block[size - 1] == 7);
            free((void *)block);
        }
    }
    return unused;
}

static void *churn_loader(void *unused) {
    UNTIL_OVER {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        double (*root)(double) = dlsym(library, "sqrt");
        EXPECT(root(49) == 7);
        CHECK(dlclose(library));
    }
    return unused;
}

static void *churn_driver(void *unused) {
    start_device(0);
    UNTIL_OVER {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
        CHECK(cuMemFree_v2(buffer));
    }
    return unused;
}

__attribute__((noinline)) static double series(double seed) {
    double sums[4] = {seed, 1, 2, 3};
    for (int step = 1; step < 20000; step++)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] = (sums[lane] * 0.999) + (sums[(lane + 1) % 4] / step);
    return sums[0] + sums[3];
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

static void *calculate(void *longest) {
    volatile double seed = 0.5;
    double expected = series(seed);
    double before = seconds();
    UNTIL_OVER {
        *(volatile int *)&errno = EDOM;
        EXPECT(series(seed) == expected && *(volatile int *)&errno == EDOM);
        double now = seconds();
        *(double *)longest = now - before > *(double *)longest ? now - before : *(double *)longest;
        before = now;
    }
    return NULL;
}

int main(void) {
    void *(*roles[])(void *) = {calculate, churn_driver, churn_heap, churn_loader};
    pthread_t threads[4];
    double longest = 0;
    start_device(0);
    for (int index = 0; index < 4; index++)
        CHECK(pthread_create(&threads[index], NULL, roles[index], &longest));
    puts("ready");
    fflush(stdout);
    while (access("stop", F_OK))
        series(1);
    __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
    for (int index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
    printf("%f\n", longest);
}
