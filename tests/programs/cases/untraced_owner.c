/* Imports pile up from an owner that runs without the hook. */
#include "case.h"

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "owner")) {
        start_gpu();
        EACH_ROUND { CHECK(cuMemFree_v2(share_new_buffer(0, 8 * MIB))); }
        return 0;
    }
    int link = start_outsider(argv[0], "owner");
    start_gpu();
    cache_mappings(link, is_healthy(argc, argv) ? 0 : ROUNDS);
    return 0;
}
