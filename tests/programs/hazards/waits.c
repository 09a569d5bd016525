/* Has one thread, which stays in the place that its argument names until stdin closes. */
#include "case.h"

#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <sys/epoll.h>

static void wait_for_input(void) {
    char letter;
    puts("ready");
    fflush(stdout);
    EXPECT(read(0, &letter, 1) == 0);
}

#ifdef AS_CONSTRUCTOR
__attribute__((constructor)) static void on_load(void) { wait_for_input(); }
#elif defined(AS_ALLOCATOR)
void *__libc_malloc(size_t size);
void *malloc(size_t size) {
    if (size == 12345)
        wait_for_input();
    return __libc_malloc(size);
}
#else
static int in_callback(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    wait_for_input();
    return 1;
}

static void in_handler(int number) {
    (void)number;
    wait_for_input();
}

int main(int argc, char **argv) {
    start_device(0);
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, 8 * MIB));
    struct epoll_event event = {.events = EPOLLIN};
    int events = epoll_create1(0);
    CHECK(epoll_ctl(events, EPOLL_CTL_ADD, 0, &event));
    if (!strcmp(argv[1], "poll") || !strcmp(argv[1], "epoll")) {
        puts("ready");
        fflush(stdout);
        EXPECT(1 == (*argv[1] == 'p' ? poll(&(struct pollfd){0, POLLIN, 0}, 1, 60000)
                                     : epoll_wait(events, &event, 1, 60000)));
    } else if (!strcmp(argv[1], "allocator")) {
        void *volatile block = malloc(12345);
        free(block);
    } else if (!strcmp(argv[1], "loader")) {
        EXPECT(dlopen(argv[argc - 1], RTLD_NOW));
    } else if (!strcmp(argv[1], "callback")) {
        dl_iterate_phdr(in_callback, NULL);
    } else if (!strcmp(argv[1], "handler")) {
        signal(SIGUSR1, in_handler);
        raise(SIGUSR1);
    } else {
        wait_for_input();
    }
    return cuMemFree_v2(buffer);
}
#endif
