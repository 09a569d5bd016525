/* The real headers of the libraries that need an adapter. tests/native/test_real_headers.py finds
 * them. */
#pragma once

#include <cufile.h>
#include <infiniband/mlx5dv.h>
#include <libcxi/libcxi.h>
#include <nccl.h>

#if __has_include(<gdrapi.h>)
#define HAS_GDRCOPY
#include <gdrapi.h>
#endif
