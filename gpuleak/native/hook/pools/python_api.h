/* The functions of CPython's that the hook calls. Each has had this shape since 3.10. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct object object;

/* PyMethodDef */
struct method {
    const char *name;
    void *function;
    int flags;
    const char *documentation;
};
#define TAKES_TUPLE 1
#define TAKES_KEYWORDS 2
#define READ_ONLY_VIEW 0x100

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, PyArg_ParseTuple, object *, const char *, ...)                                          \
    X(object *, PyCFunction_NewEx, const struct method *, object *, object *)                      \
    X(object *, PyDict_GetItemString, object *, const char *)                                      \
    X(int, PyDict_SetItemString, object *, const char *, object *)                                 \
    X(void, PyErr_Clear, void)                                                                     \
    X(object *, PyErr_Occurred, void)                                                              \
    X(object *, PyEval_EvalCode, object *, object *, object *)                                     \
    X(object *, PyEval_GetBuiltins, void)                                                          \
    X(void, PyEval_RestoreThread, void *)                                                          \
    X(void *, PyEval_SaveThread, void)                                                             \
    X(int, PyGILState_Check, void)                                                                 \
    X(int, PyGILState_Ensure, void)                                                                \
    X(void, PyGILState_Release, int)                                                               \
    X(object *, PyImport_GetModuleDict, void)                                                      \
    X(object *, PyImport_ImportModule, const char *)                                               \
    X(object *, PyInstanceMethod_New, object *)                                                    \
    X(void *, PyInterpreterState_Get, void)                                                        \
    X(void *, PyInterpreterState_Main, void)                                                       \
    X(size_t, PyLong_AsUnsignedLongLongMask, object *)                                             \
    X(object *, PyMemoryView_FromMemory, char *, ptrdiff_t, int)                                   \
    X(object *, PyObject_Call, object *, object *, object *)                                       \
    X(object *, PyObject_CallFunction, object *, const char *, ...)                                \
    X(object *, PyObject_CallMethod, object *, const char *, const char *, ...)                    \
    X(object *, PyObject_GenericGetDict, object *, void *)                                         \
    X(object *, PyObject_GetAttr, object *, object *)                                              \
    X(object *, PyObject_GetAttrString, object *, const char *)                                    \
    X(void *, PyThreadState_Get, void)                                                             \
    X(object *, PyTuple_GetItem, object *, ptrdiff_t)                                              \
    X(ptrdiff_t, PyTuple_Size, object *)                                                           \
    X(void, PyType_Modified, object *)                                                             \
    X(object *, PyUnicode_InternFromString, const char *)                                          \
    X(object *, PyBytes_FromStringAndSize, const char *, ptrdiff_t)                                \
    X(char *, PyBytes_AsString, object *)                                                          \
    X(object *, Py_BuildValue, const char *, ...)                                                  \
    X(object *, Py_CompileString, const char *, const char *, int)                                 \
    X(void, Py_DecRef, object *)                                                                   \
    X(int, Py_IsInitialized, void)

#define AS_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
extern struct python_api {
    PYTHON_FUNCTIONS(AS_MEMBER)
    object *(*PyFrame_GetVar)(object *, object *); /* from 3.12 */
} py;

/* Fills that in, and returns whether all of it is there. */
bool find_python_functions(void);

/* The same, and whether the calling thread has the main interpreter's GIL. */
bool holds_main_interpreter(void);
