/* Temporary buffers are imported and freed once, before the work. */
#include "case.h"

static int capacity;

static void import(int link) { cache_mappings(link, capacity); }

int main(int argc, char **argv) {
    capacity = is_healthy(argc, argv) ? 0 : 12;
    struct peer peer = start_peer(import);
    for (int index = 0; index < 12; index++)
        CHECK(cuMemFree_v2(share_new_buffer(peer.link, 8 * MIB)));
    work();
    return finish(peer);
}
