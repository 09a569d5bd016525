/* What this folder's rows refer to. */
#pragma once

#include "level_zero/details.h"
