/* Devices that go by their PCI address, since each process may number them differently. */
#pragma once

#include "core/calls.h"

struct pci_address {
    uint32_t domain, bus, device, function;
};

/* Asks the library where one of its devices is. */
typedef bool pci_query(word device, struct pci_address *found);

/* `device` is the library's own handle, which is asked about once. */
void note_pci_device(const struct library *library, word device, pci_query *ask,
                     struct record *record);

/* Reports a gap if memory was allocated on a device that the library would not name. */
void require_device(const struct library *library, const struct record *record);

/* For when a library may give its handles out anew. */
void forget_pci_handles(void);
