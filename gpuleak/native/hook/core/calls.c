#include "core/calls.h"

#include "core/symbols.h"

int find_row(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++)
        if (!calls[row].is_unexported && same_text(calls[row].name, name))
            return row;
    return -1;
}

static bool starts_version(const char *text) {
    return text[0] == '_' && text[1] == 'v' && text[2] >= '0' && text[2] <= '9';
}

/* A name ends in a version, in CUDA's _ptsz or _ptds, or in neither. */
static bool starts_ending(const char *text) {
    return !text[0] || starts_version(text) || (text[0] == '_' && text[1] == 'p' && text[2] == 't');
}

bool is_unknown_version(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++) {
        const char *known = calls[row].name;
        unsigned at = 0;
        while (known[at] == name[at] && !starts_ending(known + at))
            at++;
        if (starts_version(name + at) && starts_ending(known + at) && calls[row].library->vendor &&
            must_be_seen(row) && !calls[row].is_unexported)
            return true;
    }
    return false;
}
