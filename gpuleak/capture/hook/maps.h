/* A line of /proc/PID/maps. The C library's number parsers would need a newer glibc than 2.28. */
#pragma once

#include "entry.h"

#include <string.h>

struct maps_line {
    word start, end, offset;
    const char *permissions, *path; /* inside the line, which still has its newline */
};

static inline word read_hex(const char *text) {
    static const char digits[] = "0123456789abcdef";
    word value = 0;
    for (size_t count = strspn(text, digits); count--; text++)
        value = (value * 16) + (strchr(digits, *text) - digits);
    return value;
}

static inline const char *after_field(const char *text, const char *separators) {
    text += strcspn(text, separators);
    return text + strspn(text, separators);
}

static inline struct maps_line parse_maps_line(const char *line) {
    const char *permissions = after_field(line, " ");
    const char *offset = after_field(permissions, " ");
    const char *inode = after_field(after_field(offset, " "), " ");
    return (struct maps_line){read_hex(line), read_hex(after_field(line, "-")), read_hex(offset),
                              permissions, after_field(inode, " ")};
}
