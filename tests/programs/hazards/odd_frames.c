/* Allocates under frames that are hard to unwind, and on stacks that are not the thread's. */
#include "case.h"

#include <alloca.h>
#include <ucontext.h>

#define FRAME __attribute__((noinline)) static void
#ifndef LARGE_BYTES
#define LARGE_BYTES 200000
#endif

static volatile size_t some_size = 100;
static void *volatile escaped;

FRAME innermost(void) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, MIB));
}

FRAME realigned(void) {
    _Alignas(256) char aligned[256];
    escaped = aligned;
    escaped = alloca(some_size);
    innermost();
    escaped = NULL;
}

FRAME variable_size(void) {
    escaped = alloca(some_size);
    realigned();
    escaped = NULL;
}

FRAME large(void) {
    char array[LARGE_BYTES];
    escaped = array;
    variable_size();
    escaped = NULL;
}

FRAME in_fiber(void) {
    innermost();
    escaped = NULL;
}

FRAME in_handler(int number) {
    (void)number;
    innermost();
    escaped = NULL;
}

int main(void) {
    static char stack[1 << 18];
    static ucontext_t home;
    static ucontext_t fiber;
    start_device(0);
    large();
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&home, &fiber);
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
    return 0;
}
