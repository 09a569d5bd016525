/* The peer keeps the last few mappings. */
#include "case.h"

static int capacity;

static void import(int link) { cache_mappings(link, capacity); }

int main(int argc, char **argv) {
    capacity = is_healthy(argc, argv) ? 0 : 4;
    struct peer peer = start_peer(import);
    EACH_ROUND { CHECK(cuMemFree_v2(share_new_buffer(peer.link, 16 * MIB))); }
    return finish(peer);
}
