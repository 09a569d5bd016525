/* Details of stream-ordered and graph allocations. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

void note_capture(word stream, bool is_per_thread, struct record *record);

record_detail note_pool, note_pool_location, note_trimmed_pool;
record_detail note_allocation_node, note_graph_node, note_graph_reserve, note_trimmed_graphs;
record_detail note_first_generic_node, note_generic_node;
