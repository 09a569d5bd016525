/* Matches an open to its export. A handle's bytes differ between the two sides, since each has a
 * descriptor of its own in it, so the file behind that descriptor stands for them. */
#pragma once

#include "core/entry.h"

/* Each is 0 if the file cannot be told. */
word exported_ze_key(const void *handle);
word opened_ze_key(const void *handle);
word descriptor_ze_key(int descriptor);

/* The descriptor in the link of that type in a chain of extensions, or -1. */
int find_chained_descriptor(word chain, int type);
