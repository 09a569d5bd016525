/* Strands a buffer for each line on stdin, and echoes the line. */
#include "case.h"

static void import(int link) { cache_mappings(link, 4096); }

int main(void) {
    struct peer peer = start_peer(import);
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        CHECK(cuMemFree_v2(share_new_buffer(peer.link, 8 * MIB)));
        pause_ms(5);
        fputs(line, stdout);
        fflush(stdout);
    }
    return finish(peer);
}
