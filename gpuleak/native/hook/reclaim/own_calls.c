#include "reclaim/own_calls.h"

#include "core/system.h"

int begin_own_call(void) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    is_own_call = true;
    return QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode) ? mode : -1;
}

void end_own_call(int mode_before) {
    if (mode_before >= 0)
        (void)QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode_before);
    is_own_call = false;
}
