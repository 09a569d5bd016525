/* What each vendor's stand-in needs for its address ranges. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REQUIRE(condition, error)                                                                  \
    if (!(condition))                                                                              \
    return error

static inline uint64_t round_up(uint64_t size, uint64_t unit) {
    return (size + unit - 1) / unit * unit;
}

void *allocate_zeroed(size_t size);
/* Aligned to a granule. Returns 0 if it fails. */
uint64_t reserve_addresses(uint64_t size_bytes, int protection);
bool reserve_exactly(uint64_t address, uint64_t size_bytes);
