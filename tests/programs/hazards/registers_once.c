/* Loads the NCCL in its argument, registers a buffer, and prints the C library's version. */
#include "mocks/others.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    __typeof__(ncclCommRegister) *add = dlsym(library, "ncclCommRegister");
    void *handle;
    puts(gnu_get_libc_version());
    return add(NULL, argv, 8, &handle) || dlclose(library);
}
