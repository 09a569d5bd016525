/* What this folder's rows refer to. */
#pragma once

#include "core/work.h"
#include "cuda/driver.h"
#include "cuda/entry_points.h"
#include "cuda/library.h"
#include "cuda/pools.h"
#include "cuda/shared_handles.h"
