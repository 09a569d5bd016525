/* The program's own marks. A record's handle is the number of its name. */
#pragma once

#include "core/calls.h"

extern const struct library library_gpuleak;

record_detail note_mark;
