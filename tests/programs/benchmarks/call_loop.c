/* call_loop event|async|launch|graph THREADS PAIRS DEPTH [IDLE_NS]: makes cheap calls through
 * looked-up pointers, as the CUDA runtime does, and prints the nanoseconds that one call takes a
 * thread. IDLE_NS is spent after each event call, touching nothing that threads share. */
#include "case.h"

#include <pthread.h>
#include <time.h>

static const char *kind;
static long pairs, depth, idle_ns;
static CUcontext context;
static pthread_barrier_t start_line;

#define DRIVER(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
CUresult cuModuleGetFunction(void **function, CUmodule module, const char *name);
CUresult cuLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void **arguments, void **extra);

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((double)now.tv_sec * 1e9) + (double)now.tv_nsec;
}

static CUresult then_idle(CUresult result) {
    if (idle_ns)
        for (double until = nanoseconds() + (double)idle_ns; nanoseconds() < until;) {
        }
    return result;
}

__attribute__((noinline)) static double time_calls(long count) {
    __typeof__(cuEventCreate) *create = DRIVER(cuEventCreate);
    __typeof__(cuEventDestroy_v2) *destroy = DRIVER(cuEventDestroy_v2);
    __typeof__(cuMemAllocAsync) *take = DRIVER(cuMemAllocAsync);
    __typeof__(cuMemFreeAsync) *give = DRIVER(cuMemFreeAsync);
    __typeof__(cuLaunchKernel) *launch = DRIVER(cuLaunchKernel);
    __typeof__(cuGraphLaunch) *replay = DRIVER(cuGraphLaunch);
    CUstream stream = NULL;
    CUmodule module;
    void *kernel = NULL;
    if (*kind != 'e')
        CHECK(DRIVER(cuStreamCreate)(&stream, 1));
    if (*kind == 'l') {
        CHECK(DRIVER(cuModuleLoadData)(
            &module, ".version 7.0\n.target sm_75\n.address_size 64\n.entry idle() { ret; }"));
        CHECK(DRIVER(cuModuleGetFunction)(&kernel, module, "idle"));
    }
    double began = 0;
    for (long pair = -1000; pair < count; pair++) {
        CUevent event;
        CUdeviceptr buffer;
        if (!pair) {
            pthread_barrier_wait(&start_line);
            began = nanoseconds();
        }
        if (*kind == 'e')
            CHECK(then_idle(create(&event, 2)) || then_idle(destroy(event)));
        else if (*kind == 'a')
            CHECK(take(&buffer, MIB, stream) || give(buffer, stream));
        else if (*kind == 'g')
            CHECK(replay(NULL, stream) || replay(NULL, stream));
        else
            for (int each = 0; each < 2; each++)
                CHECK(launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    }
    return (nanoseconds() - began) / (2.0 * (double)count);
}

__attribute__((noinline)) static double descend(long frames) {
    volatile double result = frames > 0 ? descend(frames - 1) : time_calls(pairs);
    return result;
}

/* Five frames are there anyway: these three functions, and two of the C library. */
static void *run_thread(void *result) {
    CHECK(DRIVER(cuCtxSetCurrent)(context));
    *(double *)result = descend(depth - 5);
    return NULL;
}

/* Also for Python to call. One thread means the caller's own. */
void call_loop(const char *chosen, long threads, long pair_count, long frames) {
    pthread_t others[64];
    double results[64];
    kind = chosen, pairs = pair_count, depth = frames;
    CHECK(DRIVER(cuInit)(0));
    CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    pthread_barrier_init(&start_line, NULL, threads);
    if (threads == 1)
        run_thread(results);
    for (long index = 0; threads > 1 && index < threads; index++)
        CHECK(pthread_create(&others[index], NULL, run_thread, &results[index]));
    double total = 0;
    for (long index = 0; index < threads; index++) {
        if (threads > 1)
            pthread_join(others[index], NULL);
        total += results[index];
    }
    printf("%.1f\n", total / (double)threads);
    fflush(stdout);
}

int main(int argc, char **argv) {
    EXPECT(argc == 5 || argc == 6);
    idle_ns = argc == 6 ? strtol(argv[5], NULL, 10) : 0;
    call_loop(argv[1], strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10),
              strtol(argv[4], NULL, 10));
}
