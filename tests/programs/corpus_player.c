/* corpus_player FORM SCRIPT...: a rank for each script that tests/support/corpus wrote. */
#include "case.h"

#define MOST_SLOTS 8192

struct request {
    CUipcMemHandle handle;
    long slot;
    bool opens;
};

static const char *form;
static CUdeviceptr buffers[MOST_SLOTS];
static CUevent events[MOST_SLOTS];
static struct peer peer;
static __typeof__(cuMemAlloc_v2) *allocate = cuMemAlloc_v2;
static __typeof__(cuMemFree_v2) *release = cuMemFree_v2;

static bool is(const char *name) { return !strcmp(form, name); }

static void hold_mappings(int link) {
    for (struct request request; RECEIVE(link, request); tell(link))
        CHECK(request.opens ? cuIpcOpenMemHandle_v2(&buffers[request.slot], request.handle, 1)
                            : cuIpcCloseMemHandle(buffers[request.slot]));
}

static void ask(struct request request) {
    SEND(peer.link, request);
    await(peer.link);
}

/* Each depth is a call path of its own. */
__attribute__((noinline)) static void hold(long slot, long depth, size_t size) {
    struct request request = {.slot = slot, .opens = true};
    if (depth)
        hold(slot, depth - 1, size);
    else if (is("count"))
        CHECK(cuEventCreate(&events[slot], 2));
    else
        CHECK(allocate(&buffers[slot], size));
    if (!depth && is("stranded")) {
        CHECK(cuIpcGetMemHandle(&request.handle, buffers[slot]));
        ask(request);
        CHECK(cuMemFree_v2(buffers[slot]));
    }
}

static void drop(long slot) {
    if (is("stranded"))
        ask((struct request){.slot = slot});
    else
        CHECK(is("count") ? cuEventDestroy_v2(events[slot]) : release(buffers[slot]));
}

static int play(FILE *script) {
    if (is("unexplained")) {
        allocate = untraced_function("cuMemAlloc_v2");
        release = untraced_function("cuMemFree_v2");
    }
    if (is("stranded"))
        peer = start_peer(hold_mappings);
    else
        start_gpu();
    char verb[8];
    long first, second, third;
    while (fscanf(script, "%7s %ld %ld %ld", verb, &first, &second, &third) == 4) {
        EXPECT(*verb == 'w' || first < MOST_SLOTS);
        if (*verb == 'h')
            hold(first, second, third * MIB);
        else if (*verb == 'd')
            drop(first);
        else
            compute(first), pause_ms(second);
    }
    pause_ms(20);
    return is("stranded") && finish(peer);
}

int main(int argc, char **argv) {
    EXPECT(argc > 2);
    form = argv[1];
    for (int rank = 2; rank < argc; rank++)
        if (!fork())
            return play(fopen(argv[rank], "r"));
    for (int status; wait(&status) > 0;)
        CHECK(status);
    return 0;
}
