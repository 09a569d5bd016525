/* A library whose constructor, which runs before the hook's, looks up the start of a capture. It
 * then takes the place of the program's own calls to it. */
#include "case.h"

static __typeof__(cuStreamBeginCapture_v2) *begin;

__attribute__((constructor)) static void look_up(void) {
    begin = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamBeginCapture_v2");
}

CUresult begin_through_early_pointer(CUstream stream, int mode) { return begin(stream, mode); }
