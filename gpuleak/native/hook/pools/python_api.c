#include "pools/python_api.h"

#include "core/modules.h"
#include "stacks/python.h"

struct python_api py;

#define LOOK_UP(result, name, ...)                                                                 \
    py.name = find_symbol("", #name);                                                              \
    has_all &= py.name != NULL;

static bool look_functions_up(void) {
    bool has_all = true;
    PYTHON_FUNCTIONS(LOOK_UP)
    py.PyFrame_GetVar = find_symbol("", "PyFrame_GetVar");
    return has_all;
}

bool find_python_functions(void) {
    static bool has_functions;
    has_functions = has_functions || (knows_python() && look_functions_up());
    return has_functions;
}

bool holds_main_interpreter(void) {
    return find_python_functions() && py.PyGILState_Check() &&
           py.PyInterpreterState_Get() == py.PyInterpreterState_Main();
}
