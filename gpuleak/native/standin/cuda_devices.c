/* Initialisation, devices and function look-up. */
#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t driver_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
bool is_initialised;

static int visible[DEVICE_COUNT];
static int count;
static bool is_forked_child;

int visible_count(void) { return count; }
int machine_device(CUdevice device) { return visible[device]; }

/* As with the real driver, a child forked after cuInit cannot use it. */
static void disable_in_child(void) {
    driver_mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    is_initialised = false;
    is_forked_child = true;
}

static void read_visible_devices(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    list = list ? list : "0,1";
    for (count = 0; count < DEVICE_COUNT && *list >= '0' && *list < '0' + DEVICE_COUNT;) {
        visible[count++] = *list++ - '0';
        list += *list == ',';
    }
}

CUresult cuInit(unsigned flags) {
    REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!is_forked_child, CUDA_ERROR_NOT_INITIALIZED);
    pthread_mutex_lock(&driver_mutex);
    if (!is_initialised && attach_machine()) {
        read_visible_devices();
        pthread_atfork(NULL, NULL, disable_in_child);
        is_initialised = count > 0;
    }
    pthread_mutex_unlock(&driver_mutex);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)                                                                                 \
    case code:                                                                                     \
        *name = #code;                                                                             \
        return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_INVALID_DEVICE);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        NAME(CUDA_ERROR_NOT_SUPPORTED);
    default:
        *name = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *device_count) {
    ENTER();
    *device_count = count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    snprintf(name, size, DEVICE_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    device_uuid(visible[device], uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

/* The release in which each suffix took over its name. Other _v2 names date from CUDA 3.2. */
static int first_release(const char *name) {
    static const struct {
        const char *name;
        int release;
    } releases[] = {
        {"cuCtxCreate_v3", 11040},
        {"cuCtxCreate_v4", 12050},
        {"cuDeviceGetUuid_v2", 11040},
        {"cuDevicePrimaryCtxRelease_v2", 11000},
        {"cuDevicePrimaryCtxReset_v2", 11000},
        {"cuGetProcAddress_v2", 12000},
        {"cuGraphAddNode_v2", 12030},
        {"cuIpcOpenMemHandle_v2", 11000},
        {"cuMemHostRegister_v2", 6050},
        {"cuMulticastBindAddr_v2", 13010},
        {"cuMulticastBindMem_v2", 13010},
    };
    for (size_t index = 0; index < sizeof releases / sizeof *releases; index++)
        if (!strcmp(releases[index].name, name))
            return releases[index].release;
    return 0;
}

/* Asks libc's dlsym itself: a preloaded one might answer with its own wrappers. */
static void *own_function(const char *name) {
    static void *(*look_up)(void *, const char *);
    static void *self;
    pthread_mutex_lock(&driver_mutex);
    if (!self) {
        Dl_info info;
        dladdr((void *)own_function, &info);
        self = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        look_up = dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym");
    }
    pthread_mutex_unlock(&driver_mutex);
    return look_up(self, name);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    static const char *const suffixes[] = {"_ptsz", "_v4", "_v3", "_v2", ""};
    REQUIRE(name && function, CUDA_ERROR_INVALID_VALUE);
    *function = NULL;
    bool per_thread_stream = flags & 2;
    for (size_t index = !per_thread_stream; !*function && index < 5; index++) {
        char versioned[128];
        snprintf(versioned, sizeof versioned, "%s%s", name, suffixes[index]);
        if (!strncmp(name, "cu", 2) && version >= first_release(versioned))
            *function = own_function(versioned);
    }
    dlerror();
    if (status)
        *status = !*function;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    CUresult result = cuGetProcAddress_v2(name, function, version, flags, NULL);
    return result || *function ? result : CUDA_ERROR_NOT_FOUND;
}
