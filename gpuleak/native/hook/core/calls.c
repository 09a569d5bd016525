#include "core/calls.h"

#include "core/symbols.h"

int find_row(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++)
        if (!calls[row].is_unexported && same_text(calls[row].name, name))
            return row;
    return -1;
}

bool is_unknown_version(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++) {
        const char *known = calls[row].name;
        unsigned at = 0;
        while (known[at] && known[at] != '_' && known[at] == name[at])
            at++;
        if ((!known[at] || known[at] == '_') && name[at] == '_' && name[at + 1] == 'v' &&
            calls[row].library->vendor && must_be_seen(row) && !calls[row].is_unexported)
            return true;
    }
    return false;
}
