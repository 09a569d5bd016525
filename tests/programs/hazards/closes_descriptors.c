/* Closes every descriptor, opens files under the same numbers, and goes on making calls. */
#include "case.h"

#include <errno.h>
#include <fcntl.h>

#define FILES 16

int main(void) {
    CUdeviceptr buffer;
    start_device(0);
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
    for (int index = 0; index < FILES; index++)
        EXPECT(open("untouched", O_RDWR | O_CREAT, 0600) == 3 + index);
    clearenv();
    for (int pair = 0; pair < 5000; pair++) {
        CHECK(cuMemAlloc_v2(&buffer, MIB));
        errno = EDOM;
        CHECK(cuMemFree_v2(buffer));
        EXPECT(errno == EDOM);
    }
    for (int index = 0; index < FILES; index++)
        EXPECT(lseek(3 + index, 0, SEEK_CUR) == 0 && lseek(3 + index, 0, SEEK_END) == 0);
    EXPECT(dup(0) == 3 + FILES);
    return 0;
}
