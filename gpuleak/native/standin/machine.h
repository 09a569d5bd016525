/* The simulated machine: physical memory and who holds it, shared by all of a job's processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MIB ((uint64_t)1 << 20)
#define DEVICE_COUNT 2
#define DEVICE_BYTES (81920 * MIB)
#define DEVICE_NAME "Simulated GPU"
#define GRANULE_BYTES (2 * MIB)
#define MOST_PROCESSES 256

/* What the kernel's driver has for itself on an AMD or Intel device. */
#define RESERVED_BYTES (12 * MIB)
#define PCI_BUS(device) (3 + (0x40 * (device)))

/* Names physical memory in any process. 0 is none, and a number is never used twice. */
typedef uint64_t block_id;

struct charge {
    int pid;
    uint64_t bytes;
};

bool attach_machine(void);

/* Tests make a file of that name in the machine's folder to bring a fault about. */
bool has_fault(const char *name);
/* Whether GPULEAK_SIMULATED_DEVICES names that kind of machine. */
bool devices_are(const char *kind);
void device_uuid(int device, unsigned char uuid[16]);

/* Returns a block that this process owns and holds once, or 0 if the device is full. */
block_id create_block(int device, uint64_t size_bytes);
/* Adds a hold. Fails if the block is gone, or if it must have an owner and has none. */
bool hold_block(block_id block, bool needs_owner);
/* The block goes with its last hold. */
void drop_block(block_id block, bool as_owner);

/* A descriptor keeps its block alive, charged to no process, until its last copy is closed. */
int export_block(block_id block);
/* Adds a hold on a descriptor's block and gives its size, or returns 0. */
block_id import_block(int descriptor, uint64_t *size_bytes);

/* A file with the block's contents, for the caller to map and close. */
int open_contents(block_id block);
int device_of(block_id block);

uint64_t used_bytes(int device);
/* Fills one charge for each process with memory on the device, and returns how many. */
unsigned list_charges(int device, struct charge charges[MOST_PROCESSES]);
/* The same as the kernel's fdinfo counts: a shared block is charged to each of its holders. */
unsigned list_holds(int device, struct charge charges[MOST_PROCESSES]);
