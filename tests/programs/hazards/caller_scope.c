/* A plug-in whose look-ups work only if the loader sees it, and not the hook, as the caller. */
#include "case.h"

#include <dlfcn.h>

/* The dependency that it finds through its RUNPATH also defines this. */
int run(void) {
    void *next = dlsym(RTLD_NEXT, "run");
    EXPECT(next && next != (void *)run);
    EXPECT(dlsym(RTLD_DEFAULT, "run") == (void *)run);
    EXPECT(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
    void *by_runpath = dlopen("libbalanced.so", RTLD_NOW);
    EXPECT(by_runpath);
    CHECK(dlclose(by_runpath));
    return ((int (*)(void))next)();
}
