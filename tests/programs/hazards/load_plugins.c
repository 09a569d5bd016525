/* Loads each argument with RTLD_LOCAL, as Python does, runs it and unloads it. */
#include "case.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        void *plugin = dlopen(argv[index], RTLD_NOW | RTLD_LOCAL);
        EXPECT(plugin);
        CHECK(((int (*)(void))dlsym(plugin, "run"))());
        CHECK(dlclose(plugin));
        EXPECT(!dlopen(argv[index], RTLD_NOW | RTLD_NOLOAD));
    }
    return 0;
}
