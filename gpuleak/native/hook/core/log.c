#include "core/log.h"

#include "core/system.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define LINE_BYTES 1024
#define DAY_S 86400

static char log_path[PATH_MAX];

void log_to(const char *path) { snprintf(log_path, sizeof log_path, "%s", path ? path : ""); }

/* As the lines of system/log.py begin. */
static size_t write_head(char *line) {
    struct timespec now;
    struct utsname system;
    clock_gettime(CLOCK_REALTIME, &now);
    uname(&system);
    long second = now.tv_sec % DAY_S;
    return snprintf(line, LINE_BYTES, "%02ld:%02ld:%02ld.%03ld %s %d hook: ", second / 3600,
                    second / 60 % 60, second % 60, now.tv_nsec / 1000000, system.nodename,
                    getpid());
}

void log_line(const char *format, ...) {
    if (!*log_path)
        return;
    int saved_errno = errno;
    int file = open_file(log_path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
    if (file >= 0) {
        char line[LINE_BYTES];
        size_t length = write_head(line);
        va_list values;
        va_start(values, format);
        vsnprintf(line + length, sizeof line - length, format, values);
        va_end(values);
        for (; line[length]; length++)
            if (line[length] < ' ' || line[length] > '~')
                line[length] = '?';
        line[length++] = '\n';
        /* Growing a file past its limit would raise SIGXFSZ in the program. */
        struct rlimit limit;
        long size = syscall(SYS_lseek, file, 0L, SEEK_END);
        if (getrlimit(RLIMIT_FSIZE, &limit) || size + length <= limit.rlim_cur)
            syscall(SYS_write, file, line, length);
        close_file(file);
    }
    errno = saved_errno;
}
