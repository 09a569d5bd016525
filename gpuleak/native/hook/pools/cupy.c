#include "pools/cupy.h"

#include "pools/callers.h"
#include "pools/python_api.h"
#include "pools/recording.h"
#include "stacks/python_layouts.h"
#include "stacks/recent_stacks.h"

#include <string.h>

#define NAME "CuPy"
#define MEMBER(type, of, offset) (*(type *)((char *)(of) + (offset)))

static object *block_type, *memory_name, *address_name, *size_name, *device_name;
static void (*deallocate)(object *);
static __thread int latest_device;

static void on_deallocation(object *memory) {
    remove_block(block_key(NAME, (word)memory));
    deallocate(memory);
}

static word figure_of(object *memory, object *name) {
    object *value = py.PyObject_GetAttr(memory, name);
    word figure = value ? py.PyLong_AsUnsignedLongLongMask(value) : 0;
    py.Py_DecRef(value);
    return figure;
}

static void note_block(object *pointer, word caller) {
    object *memory = py.PyObject_GetAttr(pointer, memory_name);
    if (memory && MEMBER(object *, memory, PYTHON_TYPE_OFFSET) == block_type) {
        latest_device = (int)figure_of(memory, device_name);
        word address = figure_of(memory, address_name);
        word size = figure_of(memory, size_name);
        struct pool *pool = find_pool(NAME, latest_device);
        if (pool && py.PyErr_Occurred())
            abandon_pool(pool, "its blocks are not the usual ones");
        else if (pool)
            add_block(pool, block_key(NAME, (word)memory), address, size,
                      intern_python_stack(caller));
    }
    py.PyErr_Clear();
    py.Py_DecRef(memory);
}

static void note_error(object *arguments, word caller) {
    const char *type = MEMBER(const char *, py.PyErr_Occurred(), PYTHON_TYPE_NAME_OFFSET);
    struct pool *pool = strstr(type, "OutOfMemoryError") ? find_pool(NAME, latest_device) : NULL;
    /* The size has been read as a number once already, so this raises nothing. */
    if (pool && py.PyTuple_Size(arguments) == 2)
        note_pool_failure(pool, py.PyLong_AsUnsignedLongLongMask(py.PyTuple_GetItem(arguments, 1)),
                          intern_python_stack(caller));
}

/* In C, so that tracebacks and profiles get no frame of gpuleak's. */
static object *on_allocation(object *original, object *arguments, object *keywords) {
    object *pointer = py.PyObject_Call(original, arguments, keywords);
    if (pointer)
        note_block(pointer, CALLER.pc);
    else
        note_error(arguments, CALLER.pc);
    return pointer;
}

static bool wrap_allocation(object *pool_type) {
    static const struct method method = {"malloc", on_allocation, TAKES_TUPLE | TAKES_KEYWORDS,
                                         NULL};
    object *members = py.PyObject_GenericGetDict(pool_type, NULL);
    object *original = members ? py.PyDict_GetItemString(members, method.name) : NULL;
    object *function = original ? py.PyCFunction_NewEx(&method, original, NULL) : NULL;
    object *wrapper = function ? py.PyInstanceMethod_New(function) : NULL;
    if (!wrapper || py.PyDict_SetItemString(members, method.name, wrapper))
        return false;
    py.PyType_Modified(pool_type);
    return true;
}

bool follow_cupy(void) {
    object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "cupy.cuda.memory");
    object *pool_type = module ? py.PyObject_GetAttrString(module, "MemoryPool") : NULL;
    block_type = pool_type ? py.PyObject_GetAttrString(module, "PooledMemory") : NULL;
    if (block_type && wrap_allocation(pool_type)) {
        memory_name = py.PyUnicode_InternFromString("mem");
        address_name = py.PyUnicode_InternFromString("ptr");
        size_name = py.PyUnicode_InternFromString("size");
        device_name = py.PyUnicode_InternFromString("device_id");
        deallocate = MEMBER(void *, block_type, PYTHON_DEALLOCATOR_OFFSET);
        MEMBER(void *, block_type, PYTHON_DEALLOCATOR_OFFSET) = on_deallocation;
    }
    py.PyErr_Clear();
    return block_type;
}
