/* The program's own marks. A record's handle is the number of its name. */
#pragma once

#include "core/journal.h"

record_detail note_mark;

/* In a forked child. */
void forget_marks(void);
