#include "pools/pytorch_pinned.h"

#include "core/modules.h"
#include "core/pointers.h"
#include "pools/callers.h"
#include "pools/pytorch.h"
#include "pools/recording.h"

#define HOST_ALLOCATOR "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE"
#define HOST_ALLOCATOR_BEFORE_2_8 "_ZN2at4cuda23getCachingHostAllocatorEv"
#define ALLOCATE_SLOT 2 /* of c10::Allocator's virtual functions, after its two destructors */
#define MOST_WORDS_TO_ADDRESS 8

/* c10::DataPtr */
struct data_pointer {
    void *data;
    void (*deleter)(void *);
    void *context;
    uint16_t device;
};

static struct data_pointer (*allocate_pinned)(void *allocator, size_t size);
static void (*free_pinned)(void *context);

/* The context is the allocator's record of a block. In it the size comes just before the address,
 * and in most releases after a mutex. Returns 0 if the record is not like that. */
static word size_of(const struct data_pointer *block) {
    static unsigned address_index;
    const word *record = block->context;
    word value;
    for (unsigned index = 1; !LOAD(address_index) && index < MOST_WORDS_TO_ADDRESS; index++)
        if (read_safely((word)&record[index], &value, sizeof value) && value == (word)block->data)
            STORE(address_index, index);
    unsigned index = LOAD(address_index);
    return index && record[index] == (word)block->data ? record[index - 1] : 0;
}

static void on_release(void *context) {
    remove_block(block_key(PYTORCH, (word)context));
    free_pinned(context);
}

static struct data_pointer on_allocation(void *allocator, size_t size) {
    struct data_pointer made = allocate_pinned(allocator, size);
    struct pool *pool = made.data && made.context && size ? find_pool(PYTORCH, ON_HOST) : NULL;
    if (!pool || (LOAD(free_pinned) && LOAD(free_pinned) != made.deleter))
        return made;
    /* How far the allocator rounds up depends on its settings. */
    word block_size = size_of(&made);
    if (block_size < size || block_size > KEY_MASK) {
        abandon_pool(pool, "its pinned blocks are not the usual ones");
        return made;
    }
    STORE(free_pinned, made.deleter);
    made.deleter = on_release;
    add_block(pool, block_key(PYTORCH, (word)made.context), (word)made.data, block_size,
              pytorch_stack_of(CALLER));
    return made;
}

static void ***find_allocator(void) {
    void ***(*of_type)(int8_t) = find_symbol("libtorch_cpu", HOST_ALLOCATOR);
    if (of_type)
        return of_type(PYTORCH_CUDA_DEVICE);
    void ***(*of_cuda)(void) = find_symbol("libtorch_", HOST_ALLOCATOR_BEFORE_2_8);
    return of_cuda ? of_cuda() : NULL;
}

RARE void follow_pinned_allocator(void) {
    void ***allocator = find_allocator();
    if (!allocator)
        return;
    void **slot = *allocator + ALLOCATE_SLOT;
    struct module module;
    if (!find_module_at((word)slot, &module) || segment_flags(&module, (word)slot) & PF_X)
        return;
    allocate_pinned = *slot;
    exchange_pointer(slot, !is_writable((word)slot), allocate_pinned, on_allocation);
}
