#include "pools/services.h"

#include "core/log.h"
#include "core/modules.h"
#include "pools/blocks.h"
#include "pools/recording.h"
#include "pools/suspects.h"
#include "stacks/python.h"
#include "stacks/python_layouts.h"
#include "stacks/stacks.h"

#define MOST_FIELDS 384
#define MOST_RUNTIME_BYTES ((word)1 << 20)
#define NONE py.Py_BuildValue("")

static unsigned tasks_generation;

void begin_task(void) { tasks_generation = pools_generation(); }

/* A task may wait for the GIL until after a detach, or even until the next attach. */
static bool enter_tasks_pools(void) {
    if (!enter_pools())
        return false;
    if (tasks_generation == pools_generation())
        return true;
    leave_pools();
    return false;
}

/* Reads a tuple of bytes objects, and returns how many. */
static unsigned read_fields(object *tuple, const char *fields[MOST_FIELDS]) {
    unsigned count = 0;
    for (; count < MOST_FIELDS && count < py.PyTuple_Size(tuple); count++) {
        fields[count] = py.PyBytes_AsString(py.PyTuple_GetItem(tuple, count));
        if (!fields[count])
            break;
    }
    return count;
}

static object *samples(object *self, object *arguments) {
    (void)self, (void)arguments;
    struct sample found[MOST_SUSPECTS * SAMPLES_A_SUSPECT];
    size_t count = 0;
    if (enter_tasks_pools()) {
        lock_tables();
        count = sample_suspects(found);
        unlock_tables();
        leave_pools();
    }
    return py.PyBytes_FromStringAndSize((const char *)found, (ptrdiff_t)(count * sizeof *found));
}

static object *keeper(object *self, object *arguments) {
    (void)self;
    unsigned site;
    object *tuple;
    const char *fields[MOST_FIELDS];
    if (!py.PyArg_ParseTuple(arguments, "IO", &site, &tuple))
        return NULL;
    unsigned count = read_fields(tuple, fields);
    if (enter_tasks_pools()) {
        lock_tables();
        define_keeper(site_at(site), fields, count);
        unlock_tables();
        leave_pools();
    }
    return NONE;
}

static object *variable(object *self, object *arguments) {
    (void)self;
    object *frame;
    object *name;
    unsigned index;
    if (!py.PyArg_ParseTuple(arguments, "OIO", &frame, &index, &name))
        return NULL;
    object *value =
        py.PyFrame_GetVar ? py.PyFrame_GetVar(frame, name) : python_variable_at(frame, index);
    py.PyErr_Clear();
    return value ? py.Py_BuildValue(py.PyFrame_GetVar ? "N" : "O", value) : NONE;
}

static object *word_at(object *self, object *arguments) {
    (void)self;
    word address;
    word value;
    if (!py.PyArg_ParseTuple(arguments, "K", &address))
        return NULL;
    return py.Py_BuildValue("K", read_safely(address, &value, sizeof value) ? value : 0);
}

static object *hold(object *self, object *arguments) {
    (void)self;
    long duration_ns;
    if (!py.PyArg_ParseTuple(arguments, "l", &duration_ns))
        return NULL;
    pause_ns(duration_ns);
    return NONE;
}

/* It moves inside _PyRuntime even between patch releases, so it is known by what it holds. */
static struct python_gil *find_gil(word interval_us) {
    word start = (word)find_symbol("", "_PyRuntime");
    void *thread = py.PyThreadState_Get();
    struct module module;
    if (!find_module_at(start, &module))
        return NULL;
    for (word at = start; at < start + MOST_RUNTIME_BYTES; at += sizeof at) {
        struct python_gil *gil = (struct python_gil *)at;
        if (!(segment_flags(&module, at + sizeof *gil) & PF_W))
            break;
        if (gil->interval_us == interval_us && gil->holder == thread && gil->is_locked == 1)
            return gil;
    }
    return NULL;
}

static object *switch_count(object *self, object *arguments) {
    (void)self;
    static struct python_gil *gil;
    word interval_us;
    if (!py.PyArg_ParseTuple(arguments, "K", &interval_us))
        return NULL;
    gil = gil ? gil : find_gil(interval_us);
    if (!gil)
        return NONE;
    return py.PyMemoryView_FromMemory((char *)&gil->switch_count, sizeof(word), READ_ONLY_VIEW);
}

static object *stack(object *self, object *arguments) {
    (void)self;
    const char *fields[MOST_FIELDS];
    uint32_t number = 0;
    if (enter_tasks_pools()) {
        number = define_kept_stack(fields, read_fields(arguments, fields) / 3);
        leave_pools();
    }
    return py.Py_BuildValue("I", number);
}

static object *block(object *self, object *arguments) {
    (void)self;
    const char *name;
    int ordinal;
    word identity;
    word size;
    unsigned stack_number;
    if (!py.PyArg_ParseTuple(arguments, "siKKI", &name, &ordinal, &identity, &size, &stack_number))
        return NULL;
    if (!enter_tasks_pools())
        return NONE;
    struct pool *pool = find_pool(name, ordinal);
    word key = block_key(name, identity ^ ((word)(uint8_t)ordinal << KEY_BITS));
    if (pool && size)
        add_block(pool, key, 0, size, stack_number);
    else
        remove_block(key);
    leave_pools();
    return NONE;
}

static object *release_earlier(object *self, object *arguments) {
    (void)self;
    const char *name;
    int ordinal;
    word size;
    if (!py.PyArg_ParseTuple(arguments, "siK", &name, &ordinal, &size))
        return NULL;
    if (enter_tasks_pools()) {
        struct pool *pool = find_pool(name, ordinal);
        if (pool)
            release_earlier_block(pool, size);
        leave_pools();
    }
    return NONE;
}

static object *is_attached(object *self, object *arguments) {
    (void)self, (void)arguments;
    return py.Py_BuildValue("i", (int)LOAD(was_attached));
}

static object *open_pool(object *self, object *arguments) {
    (void)self;
    const char *name;
    int ordinal;
    if (!py.PyArg_ParseTuple(arguments, "si", &name, &ordinal))
        return NULL;
    bool is_open = false;
    if (enter_tasks_pools()) {
        is_open = find_pool(name, ordinal);
        leave_pools();
    }
    return py.Py_BuildValue("I", is_open ? tasks_generation + 1 : 0);
}

static object *log_text(object *self, object *arguments) {
    (void)self;
    const char *text;
    if (!py.PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    log_line("%s", text);
    return NONE;
}

object *make_services(void) {
    static const struct method methods[] = {
        {"samples", samples, TAKES_TUPLE, NULL},
        {"keeper", keeper, TAKES_TUPLE, NULL},
        {"variable", variable, TAKES_TUPLE, NULL},
        {"hold", hold, TAKES_TUPLE, NULL},
        {"stack", stack, TAKES_TUPLE, NULL},
        {"block", block, TAKES_TUPLE, NULL},
        {"release_earlier", release_earlier, TAKES_TUPLE, NULL},
        {"is_attached", is_attached, TAKES_TUPLE, NULL},
        {"open_pool", open_pool, TAKES_TUPLE, NULL},
        {"log", log_text, TAKES_TUPLE, NULL},
        {"word_at", word_at, TAKES_TUPLE, NULL},
        {"switch_count", switch_count, TAKES_TUPLE, NULL},
    };
    object *services = py.Py_BuildValue("{}");
    for (size_t index = 0; services && index < COUNT_OF(methods); index++) {
        object *function = py.PyCFunction_NewEx(&methods[index], NULL, NULL);
        if (!function || py.PyDict_SetItemString(services, methods[index].name, function))
            return NULL;
    }
    return services;
}
