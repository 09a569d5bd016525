/* The memory of the stand-ins for HSA and Level Zero. Real transports copy through it, so it has
 * contents, which a file shares between processes. */
#pragma once

#include "addresses.h"
#include "machine.h"

#include <pthread.h>

#define ON_HOST (-1)

enum buffer_kind {
    BUFFER_DEVICE,
    BUFFER_HOST,
    BUFFER_MANAGED,
    BUFFER_IMPORT,
    BUFFER_MAPPED,
    BUFFER_REGISTERED
};

/* Addresses with one block behind them. Small buffers may share one. */
struct span {
    char *base;
    uint64_t size_bytes;
    block_id block;
    unsigned users;
};

struct buffer {
    struct buffer *next;
    enum buffer_kind kind;
    int device;
    char *address;
    uint64_t size_bytes, serial;
    struct span *span;
    struct physical *physical;
    const void *context;
    int descriptor; /* the runtime's own, once it was exported */
    unsigned exports;
    void (*on_free)(void *address, void *data);
    void *on_free_data;
};

/* Virtual memory's block, which lives while a handle or a mapping refers to it. */
struct physical {
    block_id block;
    uint64_t size_bytes;
    unsigned references;
    bool is_imported;
    int descriptor;
};

extern struct buffer *buffers;
extern pthread_mutex_t runtime_mutex;

static inline void unlock_runtime(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

/* Starts a call: holds the runtime's lock until the function returns. */
#define LOCK_RUNTIME()                                                                             \
    __attribute__((cleanup(unlock_runtime))) pthread_mutex_t *held = &runtime_mutex;               \
    pthread_mutex_lock(held)

/* For calls that need no body of their own. */
/* NOLINTBEGIN(misc-use-internal-linkage) */
#define RETURNS(status, name)                                                                      \
    __attribute__((visibility("default"))) uint64_t name(void);                                    \
    uint64_t name(void) { return status; }
/* NOLINTEND(misc-use-internal-linkage) */
#define IGNORED(name) RETURNS(0, name)
#define ALSO_CALLED(name, original)                                                                \
    __attribute__((visibility("default"), alias(#original))) __typeof__(original) name

/* Each returns NULL if it fails. Device buffers below the granule share a block of that size. */
struct buffer *allocate_buffer(enum buffer_kind kind, int device, uint64_t size_bytes,
                               uint64_t granule_bytes);
/* Takes over a hold on the block. */
struct buffer *import_buffer(block_id block, uint64_t block_bytes, uint64_t offset,
                             uint64_t size_bytes);
struct buffer *register_buffer(void *address, uint64_t size_bytes);

/* The buffer that an address lies in, and the one of that kind that starts there. */
struct buffer *find_buffer(const void *address);
struct buffer *buffer_at(const void *address, enum buffer_kind kind);
void remove_buffer(struct buffer *buffer);
block_id block_of(const struct buffer *buffer);

struct physical *create_physical(int device, uint64_t size_bytes);
struct physical *import_physical(int descriptor);
void release_physical(struct physical *physical);
bool map_physical(struct physical *physical, void *address, uint64_t size_bytes);
/* Returns whether anything was mapped there. */
bool unmap_range(const void *address, uint64_t size_bytes);

/* An object that is its handle, and takes that much of a device. */
void *create_object(int device, uint64_t size_bytes, size_t own_bytes);
void destroy_object(void *object);
