/* A peer imports a small and a large block each round, and releases only the large one. */
#include "virtual.h"

static bool healthy;

static void import(int link) {
    int descriptor;
    for (int count = 0; (descriptor = pass_descriptor(link, -1)) >= 0; count++) {
        handle_t handle;
        void *shared = (void *)(intptr_t)descriptor;
        CHECK(cuMemImportFromShareableHandle(&handle, shared, 1)); /* import */
        CHECK(close(descriptor));
        if (count % 2 || healthy)
            CHECK(cuMemRelease(handle));
        tell(link);
    }
}

static handle_t share(int link, size_t size) {
    handle_t handle;
    CHECK(cuMemCreate(&handle, size, &shareable, 0));
    int descriptor = export_descriptor(handle);
    pass_descriptor(link, descriptor);
    CHECK(close(descriptor));
    await(link);
    return handle;
}

int main(int argc, char **argv) {
    healthy = is_healthy(argc, argv);
    struct peer peer = start_peer(import);
    EACH_ROUND {
        CHECK(cuMemRelease(share(peer.link, 6 * MIB))); /* release */
        CHECK(cuMemRelease(share(peer.link, 8 * MIB)));
    }
    return finish(peer);
}
