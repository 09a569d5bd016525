#include "core/pci_devices.h"

#include "core/definitions.h"
#include "core/process.h"
#include "core/resets.h"

#include <stdio.h>
#include <string.h>

/* Their numbers count down from the last, since CUDA's ordinals count up. */
#define MOST_DEVICES 64
#define NUMBER_OF(index) (NO_DEVICE - 1 - (index))
#define MOST_HANDLES 256 /* a device has one for each tile or partition */

static struct {
    lock busy;
    struct pci_address addresses[MOST_DEVICES];
    struct {
        word device;
        uint8_t number;
    } handles[MOST_HANDLES];
    unsigned address_count, handle_count;
    bool has_reported;
} known;

static void forget_pci_devices(void) {
    known.busy = known.address_count = known.handle_count = known.has_reported = 0;
}
RESET_FOR_NEW_JOURNAL(forget_pci_devices);

void forget_pci_handles(void) { STORE(known.handle_count, 0); }
RESET_AFTER_UNLOAD(forget_pci_handles);

static uint8_t number_for(const struct library *library, struct pci_address address) {
    unsigned index = 0;
    while (index < known.address_count &&
           memcmp(&known.addresses[index], &address, sizeof address) != 0)
        index++;
    if (index == MOST_DEVICES)
        return NO_DEVICE;
    if (index == known.address_count) {
        char name[48];
        snprintf(name, sizeof name, "%04x:%02x:%02x.%x", address.domain, address.bus,
                 address.device, address.function);
        begin_definitions();
        add_line("device");
        add_number(NUMBER_OF(index));
        add_text(library->name);
        add_text(name);
        end_definitions();
        known.addresses[known.address_count++] = address;
    }
    return NUMBER_OF(index);
}

void note_pci_device(const struct library *library, word device, pci_query *ask,
                     struct record *record) {
    for (unsigned index = LOAD(known.handle_count); index--;) {
        if (known.handles[index].device == device) {
            record->device = known.handles[index].number;
            return;
        }
    }
    struct pci_address address;
    if (!device || !ask(device, &address))
        return;
    take_lock(&known.busy);
    record->device = number_for(library, address);
    unsigned count = LOAD(known.handle_count);
    if (count < MOST_HANDLES) {
        known.handles[count].device = device;
        known.handles[count].number = record->device;
        STORE(known.handle_count, count + 1);
    }
    drop_lock(&known.busy);
}

void require_device(const struct library *library, const struct record *record) {
    if (!record->result && record->device == NO_DEVICE && !(record->flags & FLAG_ON_HOST) &&
        !__atomic_exchange_n(&known.has_reported, true, __ATOMIC_RELAXED))
        report_gap("unknown-device", library->file_prefix);
}
