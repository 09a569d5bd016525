/* Allocates as usual, and looks up a later version of that call. Arguments: "getter" or "handle",
 * and "call" to call it too. */
#include "counted.h"

static __typeof__(cuGetProcAddress_v2) *get;

static void *by_getter(const char *name) {
    char base[64];
    void *function;
    snprintf(base, sizeof base, "%.*s", (int)strcspn(name, "_"), name);
    CHECK(get(base, &function, 13000, 0, NULL));
    return function;
}

int main(int argc, char **argv) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    get = dlsym(driver, "cuGetProcAddress_v2");
    allocate_through(by_getter);
    int (*newer)(long, ...) = NULL;
    if (!strcmp(argv[1], "getter"))
        CHECK(get("cuMemAlloc", (void **)&newer, 99000, 0, NULL));
    else
        newer = dlsym(driver, "cuMemAlloc_v9");
    EXPECT(newer && !dlsym(driver, "cuMemAlloc_v8") && dlerror());
    for (int round = 0; argc > 2 && round < 2; round++)
        EXPECT(newer(1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L, 11L, 12L, 13L, 14L, 15L, 16L) == 136);
    return 0;
}
