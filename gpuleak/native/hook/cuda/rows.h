/* What this folder's rows refer to. */
#pragma once

#include "core/work.h"
#include "cuda/driver.h"
#include "cuda/entry_points.h"
#include "cuda/library.h"
#include "cuda/pools.h"
#include "cuda/shared_handles.h"

/* For `close`, which ends an exported descriptor. */
static const struct library library_libc = {
    .name = "libc", .file_prefix = "libc.so", .not_supported = -1};
