#include "core/definitions.h"

#include "core/journal.h"
#include "core/resets.h"
#include "core/system.h"

static const char digits[] = "0123456789abcdef";

static lock writing;
static char pending[16384];
static size_t pending_length;
static bool line_is_open;

static void flush(void) {
    if (pending_length)
        append_definition(pending, pending_length);
    pending_length = 0;
}

static void put(char letter) {
    if (pending_length >= sizeof pending)
        flush();
    pending[pending_length++] = letter;
}

static void put_hex(unsigned char byte) {
    put(digits[byte >> 4]);
    put(digits[byte & 15]);
}

static bool is_plain(unsigned char byte) { return byte >= ' ' && byte != '%' && byte <= '~'; }

static void put_text(const char *text) {
    while (*text) {
        size_t length = pending_length;
        while (length < sizeof pending && is_plain(*text))
            pending[length++] = *text++;
        pending_length = length;
        if (is_plain(*text)) {
            flush();
        } else if (*text) {
            put('%');
            put_hex(*text++);
        }
    }
}

static void close_line(void) {
    if (line_is_open)
        put('\n');
    line_is_open = false;
}

void begin_definitions(void) { take_lock(&writing); }

void end_definitions(void) {
    close_line();
    flush();
    drop_lock(&writing);
}

void end_definitions_for_stack(void) {
    close_line();
    drop_lock(&writing);
}

void add_line(const char *type) {
    close_line();
    line_is_open = true;
    put_text(type);
}

void add_text(const char *text) {
    put('\t');
    put_text(text);
}

void add_number(uint64_t number) {
    char text[24];
    char *first = text + sizeof text - 1;
    *first = 0;
    do
        *--first = digits[number % 10];
    while (number /= 10);
    add_text(first);
}

void add_hex(const void *bytes, size_t count) {
    put('\t');
    for (size_t index = 0; index < count; index++)
        put_hex(((const unsigned char *)bytes)[index]);
}

static void forget_definitions(void) {
    writing = 0;
    pending_length = 0;
    line_is_open = false;
}
RESET_FOR_NEW_JOURNAL(forget_definitions);
