/* What this folder's rows refer to. */
#pragma once

#include "hsa/details.h"
#include "hsa/queries.h"
