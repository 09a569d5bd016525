/* Imports pile up from an owner that runs without the hook. */
#include "case.h"

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "owner")) {
        start_gpu();
        EACH_ROUND { CHECK(cuMemFree_v2(share_new_buffer(0, 8 * MIB))); }
        return 0;
    }
    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, links));
    /* Forked twice, so that it is no part of the job. */
    if (!fork()) {
        if (fork())
            _exit(0);
        dup2(links[1], 0);
        unsetenv("LD_PRELOAD");
        execl(argv[0], argv[0], "owner", NULL);
    }
    close(links[1]);
    start_gpu();
    cache_mappings(links[0], is_healthy(argc, argv) ? 0 : ROUNDS);
    return 0;
}
