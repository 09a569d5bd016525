/* short_processes COUNT [FOLDER]: children, one after another, that each use a buffer. Prints the
 * seconds. In FOLDER each leaves a folder with three pages, the least that a journal costs. */
#include "case.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>
#include <time.h>

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

static void leave_files(const char *parent) {
    static const char page[4096];
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/XXXXXX", parent);
    EXPECT(mkdtemp(folder) && !chdir(folder));
    for (char name[] = "1"; *name <= '3'; ++*name) {
        int file = creat(name, 0600);
        EXPECT(write(file, page, sizeof page) == sizeof page && !close(file));
    }
}

int main(int argc, char **argv) {
    EXPECT(argc == 2 || argc == 3);
    double began_s = now_s();
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        if (!fork()) {
            CUdeviceptr buffer;
            start_device(0);
            CHECK(cuMemAlloc_v2(&buffer, 2 * MIB) || cuMemFree_v2(buffer));
            if (argc == 3)
                leave_files(argv[2]);
            return 0;
        }
        int status;
        EXPECT(wait(&status) > 0 && !status);
    }
    printf("%.2f\n", now_s() - began_s);
}
