/* A line of /proc/PID/maps. The C library's number parsers would need a newer glibc than 2.28. */
#pragma once

#include "core/entry.h"

struct maps_line {
    word start, end, offset;
    const char *permissions, *path; /* inside the line, which still has its newline */
};

static inline word read_hex(const char *text) {
    word value = 0;
    for (; *text >= '0'; text++)
        value = (value * 16) + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
    return value;
}

static inline const char *after_field(const char *text, char separator) {
    while (*text && *text != separator)
        text++;
    while (*text == separator)
        text++;
    return text;
}

static inline struct maps_line parse_maps_line(const char *line) {
    const char *permissions = after_field(line, ' ');
    const char *offset = after_field(permissions, ' ');
    const char *inode = after_field(after_field(offset, ' '), ' ');
    return (struct maps_line){read_hex(line), read_hex(after_field(line, '-')), read_hex(offset),
                              permissions, after_field(inode, ' ')};
}
