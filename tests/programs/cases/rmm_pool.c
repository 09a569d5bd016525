/* Does with the real librmm what a pool's inline code does. ALLOCATE and FREE are the names by
 * which RMM's Python module calls it. With "unseen", it frees behind the hook's back. */
#include "case.h"

struct range {
    CUdeviceptr address;
    size_t size;
    bool starts_segment;
};

struct split {
    struct range used, left;
};

struct split allocate_from_block(void *pool, const struct range *from,
                                 size_t size) __asm__(ALLOCATE);
struct range free_block(void *pool, CUdeviceptr address, size_t size) __asm__(FREE);

int main(int argc, char **argv) {
    static size_t pool[1024]; /* all zero, it has no segments */
    bool frees_unseen = argc > 1 && !strcmp(argv[1], "unseen");
    struct range left = {.size = 256 * MIB, .starts_segment = true};
    start_gpu();
    CHECK(cuMemAlloc_v2(&left.address, left.size));
    EACH_ROUND {
        struct split split = allocate_from_block(pool, &left, 4 * MIB); /* result */
        EXPECT(split.used.address == left.address && split.left.size == left.size - (4 * MIB));
        compute(8);
        if (is_healthy(argc, argv))
            EXPECT(free_block(pool, split.used.address, 4 * MIB).size == 4 * MIB);
        else if (!frees_unseen)
            left = split.left;
    }
}
