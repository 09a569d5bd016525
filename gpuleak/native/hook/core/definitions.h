/* The journal's text file: one line for each thing that records refer to by number.
 * Fields are separated by tabs, and awkward bytes are written as %XX. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Lines are built between these two, by one thread at a time. */
void begin_definitions(void);
void end_definitions(void);
/* Leaves the writing to the end of the stack's definition, which must follow. */
void end_definitions_for_stack(void);

void add_line(const char *type);
void add_text(const char *text);
void add_number(uint64_t number);
void add_hex(const void *bytes, size_t count);
