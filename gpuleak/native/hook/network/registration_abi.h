/* The leading members of the network libraries' structs. tests/programs/hazards/abi.c holds them to
 * the real headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define VERBS_CHANGE_TRANSLATION 1
#define VERBS_HAS_DESCRIPTOR 4
struct verbs_attributes {
    size_t length;
    int access;
    uint64_t mask, iova, address;
    int descriptor;
};

#define MLX5_HAS_DESCRIPTOR 1
struct mlx5_attributes {
    uint64_t address;
    size_t size;
    uint32_t access;
    uint64_t page_sizes, mask;
    int descriptor;
};

#define UCX_HAS_ADDRESS 1
#define UCX_HAS_LENGTH 2
struct ucx_parameters {
    uint64_t mask, address;
    size_t length;
};

/* Each of libfabric's tables is its size in bytes and then function pointers. */
struct fabric_table {
    size_t size;
    void *functions[];
};
enum { FABRIC_CLOSE = 0, FABRIC_DOMAIN = 0, FABRIC_DOMAIN2 = 5 };
enum { FABRIC_REG = 0, FABRIC_REGV = 1, FABRIC_REGATTR = 2 };

struct fabric_object {
    size_t object_class;
    void *context;
    struct fabric_table *common, *own, *registration;
};

#define FABRIC_HAS_DESCRIPTOR (1ULL << 40)
struct fabric_attributes {
    const void *ranges;
    size_t count;
};

struct fabric_dmabuf {
    int descriptor;
    uint64_t offset;
    size_t length;
};
