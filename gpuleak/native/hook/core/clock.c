#include "core/system.h"

#include <string.h>

HOT_DATA int64_t clock_offset_ns;

static int64_t read_integer(const char **text) {
    *text += strspn(*text, " ");
    int64_t sign = **text == '-' ? -1 : 1;
    int64_t value = 0;
    for (*text += sign < 0; **text >= '0' && **text <= '9'; ++*text)
        value = (value * 10) + (**text - '0');
    return sign * value;
}

void find_clock_offset(void) {
    static const char name[] = "monotonic";
    char text[128] = "";
    int file = open_file("/proc/self/timens_offsets", O_RDONLY);
    if (file < 0)
        return;
    read_at(file, text, sizeof text - 1, 0);
    close_file(file);
    const char *figures = text + strlen(name);
    if (!strncmp(text, name, strlen(name))) {
        int64_t seconds = read_integer(&figures);
        clock_offset_ns = (seconds * 1000000000) + read_integer(&figures);
    }
}
