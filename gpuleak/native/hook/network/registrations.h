/* Details of registrations: each record gets an address or a descriptor, and a size. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

record_detail note_verbs_dmabuf, note_verbs_attributes, note_verbs_change, note_mlx5_attributes;
record_detail note_ucx_parameters, note_cufile_scope;

/* libfabric's calls are inline jumps through its objects' tables, so those entries are replaced. */
record_detail wrap_fabric, wrap_domain, wrap_region, note_fabric_vector, note_fabric_attributes;
