/* Compares the hook's row for this CPython with its own headers, and prints what differs. */
#define Py_BUILD_CORE
#include <Python.h>

#if PY_MINOR_VERSION == 10
#include <frameobject.h>
#elif PY_MINOR_VERSION < 14
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe_structs.h>
#endif

#include <internal/pycore_gil.h>

#include "stacks/python_layouts.h"

#include <stddef.h>

static struct python_layout from_headers(void) {
    return (struct python_layout){
#if PY_MINOR_VERSION == 10
        .top_frame = offsetof(PyThreadState, frame),
        .c_frame = offsetof(PyThreadState, cframe),
        .previous_c_frame = offsetof(CFrame, previous),
        .previous = offsetof(PyFrameObject, f_back),
        .code = offsetof(PyFrameObject, f_code),
        .instruction = offsetof(PyFrameObject, f_lasti),
#else
        .previous = offsetof(_PyInterpreterFrame, previous),
        .bytecode = offsetof(PyCodeObject, co_code_adaptive),
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
        .c_frame = offsetof(PyThreadState, cframe),
        .frame_in_c_frame = offsetof(_PyCFrame, current_frame),
        .code = offsetof(_PyInterpreterFrame, f_code),
        .instruction = offsetof(_PyInterpreterFrame, prev_instr),
#elif PY_MINOR_VERSION >= 13
        .top_frame = offsetof(PyThreadState, current_frame),
        .code = offsetof(_PyInterpreterFrame, f_executable),
        .instruction = offsetof(_PyInterpreterFrame, instr_ptr),
#endif
#if PY_MINOR_VERSION == 11
        .previous_c_frame = offsetof(_PyCFrame, previous),
        .is_entry = offsetof(_PyInterpreterFrame, is_entry),
#elif PY_MINOR_VERSION >= 12
        .owner = offsetof(_PyInterpreterFrame, owner),
#endif
        .file = offsetof(PyCodeObject, co_filename),
        .name = offsetof(PyCodeObject, co_name),
        .first_line = offsetof(PyCodeObject, co_firstlineno),
        .ascii_text = sizeof(PyASCIIObject),
        .other_text = sizeof(PyCompactUnicodeObject),
    };
}

#define SAME_IN_GIL(ours, theirs)                                                                  \
    _Static_assert(                                                                                \
        offsetof(struct python_gil, ours) == offsetof(struct _gil_runtime_state, theirs), "")
SAME_IN_GIL(interval_us, interval);
SAME_IN_GIL(holder, last_holder);
SAME_IN_GIL(is_locked, locked);
SAME_IN_GIL(switch_count, switch_number);
_Static_assert(PYTHON_TYPE_OFFSET == offsetof(PyObject, ob_type), "");
_Static_assert(PYTHON_LENGTH_OFFSET == offsetof(PyASCIIObject, length), "");
_Static_assert(PYTHON_STATE_OFFSET == offsetof(PyASCIIObject, state), "");
_Static_assert(PYTHON_TYPE_NAME_OFFSET == offsetof(PyTypeObject, tp_name), "");
_Static_assert(PYTHON_DEALLOCATOR_OFFSET == offsetof(PyTypeObject, tp_dealloc), "");
#if PY_MINOR_VERSION == 10
_Static_assert(PYTHON_3_10_VARIABLES_OFFSET == offsetof(PyFrameObject, f_localsplus), "");
#elif PY_MINOR_VERSION == 11
_Static_assert(PYTHON_3_11_FRAME_OFFSET == offsetof(PyFrameObject, f_frame), "");
_Static_assert(PYTHON_3_11_VARIABLES_OFFSET == offsetof(_PyInterpreterFrame, localsplus), "");
#elif PY_MINOR_VERSION >= 14
_Static_assert(PYTHON_FIRST_C_OWNER == FRAME_OWNED_BY_INTERPRETER, "");
#elif PY_MINOR_VERSION >= 12
_Static_assert(PYTHON_FIRST_C_OWNER == FRAME_OWNED_BY_CSTACK, "");
#endif

int main(void) {
    PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    uint32_t state;
    memcpy(&state, &text.state, sizeof state);
    if (state != (1 << 2 | PYTHON_IS_COMPACT | PYTHON_IS_ASCII))
        printf("a string's state is %#x\n", state);

    struct python_layout wanted = from_headers();
    for (size_t row = 0; row < sizeof python_layouts / sizeof wanted; row++) {
        const struct python_layout *has = &python_layouts[row];
        if (strncmp(PY_VERSION, has->version, strlen(has->version)))
            continue;
        for (size_t at = offsetof(struct python_layout, top_frame);
             at <= offsetof(struct python_layout, other_text); at++)
            if (((uint8_t *)has)[at] != ((uint8_t *)&wanted)[at])
                printf("byte %zu of the row should be %u\n", at, ((uint8_t *)&wanted)[at]);
        puts("compared");
    }
    return 0;
}
