/* The blocks of any other pool, which it reports through gpuleak.h. */
#include "pools/callers.h"
#include "pools/recording.h"
#include "stacks/stacks.h"

#include <errno.h>

/* NOLINTNEXTLINE(misc-use-internal-linkage): gpuleak.h finds it by dlsym */
__attribute__((visibility("default"))) void gpuleak_record_block(const char *name,
                                                                 const void *address, size_t size) {
    int saved_errno = errno;
    name = name && *name ? name : "pool";
    /* The ledger takes its device from the memory that its blocks lie in. */
    struct pool *pool = address ? find_pool(name, ON_HOST) : NULL;
    word key = block_key(name, (word)address);
    if (pool && size)
        add_block(pool, key, (word)address, size, intern_stack(CALLER));
    else if (pool)
        remove_block(key);
    errno = saved_errno;
}
