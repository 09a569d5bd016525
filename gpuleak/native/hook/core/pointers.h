/* Changes a pointer in another module's data, such as one of its imports. */
#pragma once

#include <stdbool.h>

/* Leaves it alone unless it holds `from`. `is_protected` says that its page is read-only. */
void exchange_pointer(void **place, bool is_protected, void *from, void *to);
