/* Answers cuGetProcAddress, through which runtimes and bindings find the driver's functions. */
#pragma once

#include "core/journal.h"

record_detail substitute_driver_entry;
