#include "core/call_definitions.h"

#include "core/calls.h"
#include "core/definitions.h"

#include <stdio.h>
#include <string.h>

static void define_library(const struct library *library) {
    add_line("library");
    add_text(library->name);
    add_text(library->vendor ? library->vendor : "");
    add_number(library->granule_bytes);
    add_number(library->graph_chunk_bytes);
    if (library->may_keep_exports) {
        add_line("may-keep-exports");
        add_text(library->name);
    }
    for (const struct error *error = library->errors; error && error->result; error++) {
        char result[16];
        snprintf(result, sizeof result, "%d", error->result);
        add_line("error");
        add_text(library->name);
        add_text(result);
        add_text(error->class);
        add_text(error->only_to ? error->only_to : "");
    }
}

static bool is_first_of_library(unsigned row) {
    if (row && calls[row - 1].library == calls[row].library)
        return false;
    unsigned first = 0;
    while (calls[first].library != calls[row].library)
        first++;
    return first == row;
}

void define_calls(void) {
    for (unsigned row = 0; row < ROW_COUNT; row++)
        if (is_first_of_library(row))
            define_library(calls[row].library);
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        if (!is_recorded(row))
            continue;
        char name[64];
        const char *meaning = strstr(calls[row].name, "__");
        if (meaning)
            snprintf(name, sizeof name, "%.*s", (int)(meaning - calls[row].name), calls[row].name);
        add_line("call");
        add_number(row + 1);
        add_text(meaning ? name : calls[row].name);
        add_text(calls[row].released_in ? calls[row].released_in : calls[row].library->name);
        add_text(calls[row].kind);
        add_text(calls[row].action_name);
    }
}
