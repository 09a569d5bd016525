/* RMM's pool_memory_resource, from release 26.6. Its inline code calls these functions of librmm's
 * for every block, with the pool's own lock held. */
#include "pools/rmm.h"

#include "cuda/driver_queries.h"
#include "pools/callers.h"
#include "pools/imports.h"
#include "pools/recording.h"
#include "stacks/recent_stacks.h"
#include "stacks/stacks.h"

#include <errno.h>
#include <string.h>

#define NAME "RMM"
#define LIBRARY "librmm."
#define NAMESPACE "_ZN3rmm"
#define POOL "25pool_memory_resource_impl"

/* rmm::mr::detail::block */
struct range {
    word address, size;
    bool starts_segment;
};

struct split {
    struct range used, left;
};

static struct split (*allocate_from_block)(void *resource, const struct range *range, size_t size);
static struct range (*free_block)(void *resource, word address, size_t size);
static struct range (*expand_pool)(void *resource, size_t size, void *free_list, void *stream);
static void (*make_error)(void *error, const char *const *message);

static __thread struct {
    void *resource;
    int ordinal;
} latest;
static __thread size_t wanted_bytes;

/* A process may have a pool for each device, and one of pinned memory. */
static struct pool *pool_of(void *resource, const struct range *range) {
    /* A new pool may have the address of an old one, and begins with a new segment. */
    if (latest.resource != resource || range->starts_segment) {
        int names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
        int type = 0;
        void *values[] = {&type, &latest.ordinal};
        if (!QUERY_DRIVER(cuPointerGetAttributes, COUNT_OF(names), names, values, range->address) ||
            type != CU_MEMORYTYPE_DEVICE)
            latest.ordinal = ON_HOST;
        latest.resource = resource;
    }
    return find_pool(NAME, latest.ordinal);
}

/* Native frames would only hide the user's Python among RMM's and cuDF's templates. */
static uint32_t stack_of(struct frame caller) {
    uint32_t stack = intern_python_stack(caller.pc);
    return stack ? stack : intern_stack(caller);
}

static struct split on_allocation(void *resource, const struct range *range, size_t size) {
    int saved_errno = errno;
    if (enter_pools()) {
        struct pool *pool = pool_of(resource, range);
        word key = block_key(NAME, range->address);
        if (pool && has_block(key))
            abandon_pool(pool, "a block's release was not seen");
        else if (pool)
            add_block(pool, key, range->address, size, stack_of(CALLER));
        leave_pools();
    }
    errno = saved_errno;
    return allocate_from_block(resource, range, size);
}

static struct range on_release(void *resource, word address, size_t size) {
    int saved_errno = errno;
    if (enter_pools()) {
        struct pool *pool = remove_block(block_key(NAME, address))
                                ? NULL
                                : pool_of(resource, &(struct range){address, size, false});
        if (pool && LOAD(was_attached))
            release_earlier_block(pool, size);
        else if (pool)
            abandon_pool(pool, "a block's allocation was not seen");
        leave_pools();
    }
    errno = saved_errno;
    return free_block(resource, address, size);
}

static struct range on_expansion(void *resource, size_t size, void *free_list, void *stream) {
    wanted_bytes = latest.resource == resource ? size : 0;
    struct range range = expand_pool(resource, size, free_list, stream);
    wanted_bytes = 0;
    return range;
}

/* The pool catches its upstream's errors and asks for less. This text says that it gave up. */
static void on_error(void *error, const char *const *message) {
    if (wanted_bytes && strstr(*message, "Maximum pool size exceeded") && enter_pools()) {
        struct pool *pool = find_pool(NAME, latest.ordinal);
        if (pool)
            note_pool_failure(pool, wanted_bytes, stack_of(CALLER));
        wanted_bytes = 0;
        leave_pools();
    }
    make_error(error, message);
}

/* Each name includes the function's arguments, so that a changed one is left alone. */
const struct replacement rmm_replacements[] = {
    {LIBRARY, NAMESPACE, POOL "10free_blockEPvm", on_release, (void **)&free_block},
    {LIBRARY, NAMESPACE, POOL "19allocate_from_blockERKNS", on_allocation,
     (void **)&allocate_from_block},
    {LIBRARY, NAMESPACE, POOL "11expand_poolEmRNS", on_expansion, (void **)&expand_pool},
    {LIBRARY, NAMESPACE, "13out_of_memoryC1ERKNSt7__cxx1112basic_stringI", on_error,
     (void **)&make_error},
    {0},
};

void follow_rmm(void) {
    struct module library;
    if (sees_pools() && find_module_named(LIBRARY, &library))
        replace_imports(NULL, rmm_replacements);
}
