#include "pools/interpreter.h"

#include "core/log.h"
#include "core/resets.h"
#include "core/system.h"
#include "pools/python_api.h"
#include "pools/services.h"
#include "stacks/python_threads.h"

#define FILE_INPUT 257

/* From sources.S: the loader's text, and each other module's name and text. */
extern const char inside_loader[], inside_modules[], inside_modules_end[];

static void (*exit_task)(void);
static bool is_open;
static lock entering;
static object *run;

/* A thread that asks for the GIL later than this would hang or crash. */
static object *close_interpreter(object *self, object *arguments) {
    (void)self, (void)arguments;
    void *state = py.PyEval_SaveThread();
    exit_task();
    take_lock(&entering);
    is_open = false;
    note_python_exiting();
    drop_lock(&entering);
    py.PyEval_RestoreThread(state);
    return py.Py_BuildValue("");
}

void open_interpreter(void (*at_exit)(void)) {
    static const struct method method = {"gpuleak", close_interpreter, TAKES_TUPLE, NULL};
    if (exit_task)
        return;
    exit_task = at_exit;
    object *module = py.PyImport_ImportModule("atexit");
    object *function = module ? py.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    STORE(is_open, function && py.PyObject_CallMethod(module, "register", "O", function));
    if (is_open)
        note_python_running();
    py.PyErr_Clear();
}

static object *load(void) {
    object *code = py.Py_CompileString(inside_loader, "<gpuleak loader>", FILE_INPUT);
    object *names = code ? py.Py_BuildValue("{sOss}", "__builtins__", py.PyEval_GetBuiltins(),
                                            "__name__", "gpuleak")
                         : NULL;
    if (!names || !py.PyEval_EvalCode(code, names, names))
        return NULL;
    object *sources = py.PyBytes_FromStringAndSize(
        inside_modules, (ptrdiff_t)((uintptr_t)inside_modules_end - (uintptr_t)inside_modules));
    return py.PyObject_CallFunction(py.PyDict_GetItemString(names, "load"), "NN", sources,
                                    make_services());
}

static bool run_task(const char *task) {
    static bool has_loaded;
    run = has_loaded ? run : load();
    has_loaded = true;
    object *result = run ? py.PyObject_CallFunction(run, "s", task) : NULL;
    if (!result)
        log_line("the task %s failed inside Python", task);
    py.Py_DecRef(result);
    py.PyErr_Clear();
    return result;
}

void open_running_interpreter(void (*at_exit)(void)) {
    if (!LOAD(exit_task) && py.Py_IsInitialized()) {
        int state = py.PyGILState_Ensure();
        open_interpreter(at_exit);
        py.PyGILState_Release(state);
    }
}

bool run_inside(const char *task) {
    bool has_run = false;
    take_lock(&entering);
    /* After an attach, Python may have been past its exit functions already. */
    if (LOAD(is_open) && py.Py_IsInitialized()) {
        begin_task();
        int state = py.PyGILState_Ensure();
        has_run = run_task(task);
        py.PyGILState_Release(state);
    }
    drop_lock(&entering);
    return has_run;
}

static void forget_entry(void) { entering = 0; }
RESET_AFTER_FORK(forget_entry);
