/* Another process's memory and modules, seen from outside. */
#pragma once

#include "core/modules.h"

#include <sys/types.h>

#define MOST_REGIONS 65536

struct region {
    word start, end, offset;
    bool is_executable;
    char *path;
    struct image *image;
};

/* A module of the target, laid out again in this process so that the hook's readers can read it. */
struct image {
    struct module local;
    word remote_bias;
    void *mapping;
    size_t mapping_bytes;
};

struct target {
    pid_t pid;
    int memory;
    struct region *regions;
    size_t region_count;
};

/* Returns 0 or an errno value. */
int open_target(struct target *target, pid_t pid);
void close_target(struct target *target);

bool read_target(const struct target *target, word address, void *into, size_t size);
bool write_target(const struct target *target, word address, const void *from, size_t size);

const struct region *region_at(const struct target *target, word address);
const struct image *image_at(struct target *target, word address);
const struct image *image_named(struct target *target, const char *file_prefix);

/* Its address in the target, or 0. */
word remote_symbol(const struct image *image, const char *name);

static inline word local_address(const struct image *image, word remote) {
    return remote - image->remote_bias + image->local.bias;
}
