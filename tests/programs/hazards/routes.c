/* Reaches the driver by the route that the argument names. It does not link the driver. */
#include "counted.h"

static void *driver;

static void *by_handle(const char *name) { return dlsym(driver, name); }
static void *by_default_scope(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static void *ask_driver(const char *name, const char *getter, int version) {
    __typeof__(cuGetProcAddress_v2) *get = dlsym(driver, getter);
    /* A static runtime first asks the function for itself. */
    CHECK(get("cuGetProcAddress", (void **)&get, version, 0, NULL));
    char base[64];
    void *function;
    snprintf(base, sizeof base, "%.*s", (int)strcspn(name, "_"), name);
    CHECK(get(base, &function, version, 0, NULL));
    return function;
}

static void *by_old_getter(const char *name) { return ask_driver(name, "cuGetProcAddress", 11030); }
static void *by_getter(const char *name) { return ask_driver(name, "cuGetProcAddress_v2", 12000); }

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    bool is_global = !strcmp(argv[1], "default-scope");
    driver = dlopen("libcuda.so.1", RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
    EXPECT(driver);
    if (is_global)
        allocate_through(by_default_scope);
    else if (!strcmp(argv[1], "handle"))
        allocate_through(by_handle);
    else
        allocate_through(!strcmp(argv[1], "getter") ? by_getter : by_old_getter);
    return 0;
}
