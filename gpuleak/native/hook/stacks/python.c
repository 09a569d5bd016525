#include "stacks/python.h"

#include "core/definitions.h"
#include "core/log.h"
#include "core/system.h"
#include "stacks/python_layouts.h"
#include "stacks/python_threads.h"

#include <string.h>

#define AT(type, base, offset) (*(type const *)((base) + (offset)))
#define POINTER_AT(base, offset) AT(char *, base, offset)

/* A copy, since the table's page would be one more for each stack to touch. */
HOT_DATA static struct python_layout known_layout;
HOT_DATA static const struct python_layout *layout;

HOT_DATA static struct {
    word bias;
    unsigned generation;
    int (*line_at)(const void *code, int offset);
    const char *code_type, *text_type;
} python;

/* Free-threaded and reference-tracing builds lay their objects out differently. */
static bool has_usual_objects(const struct module *module) {
    const char *type_type = symbol_in(module, "PyType_Type");
    return type_type && POINTER_AT(type_type, PYTHON_TYPE_OFFSET) == type_type;
}

void notice_python(const struct module *module) {
    const char *(*version)(void) = symbol_in(module, "Py_GetVersion");
    if (!version)
        return;
    if (LOAD(layout)) {
        if (python.bias == module->bias)
            STORE(python.generation, module_generation());
        return;
    }
    python.bias = module->bias;
    python.line_at = symbol_in(module, "PyCode_Addr2Line");
    python.code_type = symbol_in(module, "PyCode_Type");
    python.text_type = symbol_in(module, "PyUnicode_Type");
    if (!find_python_threads(module) || !python.line_at || !has_usual_objects(module)) {
        log_line("no Python frames: this build's objects are not the usual ones");
        return;
    }
    const char *text = version();
    for (size_t index = 0; index < COUNT_OF(python_layouts); index++) {
        if (!strncmp(text, python_layouts[index].version, strlen(python_layouts[index].version))) {
            known_layout = python_layouts[index];
            STORE(layout, &known_layout);
            STORE(python.generation, module_generation());
        }
    }
    if (!LOAD(layout))
        log_line("no Python frames: release %s is not known", text);
}

static bool belongs_to_c(const char *frame) {
    return layout->owner && frame[layout->owner] >= PYTHON_FIRST_C_OWNER;
}

/* From 3.14 the low bits of the pointer are tags. */
static const char *code_of(const char *frame) {
    return (const char *)(AT(word, frame, layout->code) & ~(word)3);
}

static bool skip_to_python(struct python_frame *at) {
    while (at->frame && belongs_to_c(at->frame))
        at->frame = POINTER_AT(at->frame, layout->previous);
    const char *code = at->frame ? code_of(at->frame) : NULL;
    return code && POINTER_AT(code, PYTHON_TYPE_OFFSET) == python.code_type;
}

bool first_python_frame(struct python_frame *frame) {
    /* After an unload, the interpreter must be seen on a stack again before it is trusted. */
    if (SELDOM(!LOAD(layout) || LOAD(python.generation) != module_generation()))
        return false;
    const char *state = python_thread_state();
    if (SELDOM(!state))
        return false;
    frame->c_frame = layout->c_frame ? POINTER_AT(state, layout->c_frame) : NULL;
    if (layout->top_frame)
        frame->frame = POINTER_AT(state, layout->top_frame);
    else
        frame->frame = frame->c_frame ? POINTER_AT(frame->c_frame, layout->frame_in_c_frame) : NULL;
    return skip_to_python(frame);
}

bool next_python_frame(struct python_frame *frame) {
    bool leaves_call = !layout->is_entry || frame->frame[layout->is_entry];
    if (!layout->owner && leaves_call && frame->c_frame)
        frame->c_frame = POINTER_AT(frame->c_frame, layout->previous_c_frame);
    frame->frame = POINTER_AT(frame->frame, layout->previous);
    return skip_to_python(frame);
}

word python_frame_anchor(const struct python_frame *frame) {
    if (!layout->owner)
        return (word)frame->c_frame;
    const char *outer = frame->frame;
    while (outer && !belongs_to_c(outer))
        outer = POINTER_AT(outer, layout->previous);
    return (word)outer;
}

static int bytecode_offset(const char *frame) {
    if (!layout->bytecode)
        return AT(int, frame, layout->instruction) * 2;
    return (int)(POINTER_AT(frame, layout->instruction) - code_of(frame) - layout->bytecode);
}

/* The length and, for ASCII, the last letters. */
static word text_key(const char *object) {
    size_t length = AT(size_t, object, PYTHON_LENGTH_OFFSET);
    word ending = 0;
    uint32_t state = AT(uint32_t, object, PYTHON_STATE_OFFSET);
    if (state & PYTHON_IS_ASCII && state & PYTHON_IS_COMPACT) {
        size_t count = length < sizeof ending ? length : sizeof ending;
        const char *end = object + layout->ascii_text + length;
        memcpy(&ending, end - sizeof ending, sizeof ending);
        ending = count ? ending >> (8 * (sizeof ending - count)) : 0;
    }
    return ending + length;
}

/* Freed code objects and their strings leave their addresses to new ones, so those would not do. */
word python_frame_key(const struct python_frame *frame, word key) {
    const char *code = code_of(frame->frame);
    word line = (word)AT(uint32_t, code, layout->first_line) << 32 |
                (uint32_t)bytecode_offset(frame->frame);
    key = mix(key ^ line, (word)code + text_key(POINTER_AT(code, layout->name)));
    return mix(key, text_key(POINTER_AT(code, layout->file)));
}

word python_address_key(const struct python_frame *first, unsigned most, word key) {
    const struct python_layout at = known_layout;
    /* Where C's frames lie cannot be predicted, so they are taken in too: one for each at most. */
    unsigned left = 2 * most;
    const char *frame = first->frame;
    do {
        key ^= AT(word, frame, at.code) + ((word)AT(uint32_t, frame, at.instruction) << 32);
        key *= SALT_STEP;
        key = key << 32 | key >> 32;
        frame = POINTER_AT(frame, at.previous);
    } while (frame && --left);
    return mix(key, 0);
}

const void *python_code_of(const struct python_frame *frame) { return code_of(frame->frame); }

python_deallocator **python_code_deallocator(void) {
    return (python_deallocator **)(python.code_type + PYTHON_DEALLOCATOR_OFFSET);
}

static size_t put_utf8(char *into, uint32_t letter) {
    /* Python keeps the bytes of an undecodable file name as lone surrogates. */
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
        *into = (char)letter;
        return 1;
    }
    size_t length = 2 + (letter >= 0x800) + (letter >= 0x10000);
    for (size_t index = length - 1; index; index--, letter >>= 6)
        into[index] = (char)(0x80 | (letter & 0x3f));
    *into = (char)((0xf00 >> length) | letter);
    return length;
}

static void add_python_text(const char *object) {
    static char text[4096];
    size_t used = 0;
    bool is_text = object && POINTER_AT(object, PYTHON_TYPE_OFFSET) == python.text_type;
    uint32_t state = is_text ? AT(uint32_t, object, PYTHON_STATE_OFFSET) : 0;
    size_t letter_bytes = state >> 2 & 7;
    bool is_compact = state & PYTHON_IS_COMPACT;
    bool is_ascii = state & PYTHON_IS_ASCII;
    size_t length = is_compact && letter_bytes <= 4 ? AT(size_t, object, PYTHON_LENGTH_OFFSET) : 0;
    for (size_t index = 0; index < length && used < sizeof text - 5; index++) {
        uint32_t letter = 0;
        const char *letters = object + (is_ascii ? layout->ascii_text : layout->other_text);
        memcpy(&letter, letters + (index * letter_bytes), letter_bytes);
        used += put_utf8(text + used, letter);
    }
    text[used] = 0;
    add_text(text);
}

void define_python_frame(word number, const struct python_frame *frame) {
    const char *code = code_of(frame->frame);
    int line = python.line_at(code, bytecode_offset(frame->frame));
    begin_definitions();
    add_line("python");
    add_number(number);
    add_python_text(POINTER_AT(code, layout->name));
    add_python_text(POINTER_AT(code, layout->file));
    add_number(line < 0 ? 0 : line);
    end_definitions_for_stack();
}

/* Empty unless it is plain ASCII. */
static const char *plain_text(const char *text) {
    uint32_t state = AT(uint32_t, text, PYTHON_STATE_OFFSET);
    return state & PYTHON_IS_ASCII && state & PYTHON_IS_COMPACT ? text + layout->ascii_text : "";
}

bool python_frame_is_named(const struct python_frame *frame, const char *function) {
    const char *name = POINTER_AT(code_of(frame->frame), layout->name);
    return AT(size_t, name, PYTHON_LENGTH_OFFSET) == strlen(function) &&
           !strcmp(plain_text(name), function);
}

bool python_frame_is_a_librarys(const struct python_frame *frame) {
    const char *file = plain_text(POINTER_AT(code_of(frame->frame), layout->file));
    return *file == '<' || strstr(file, "-packages/") || strstr(file, "/lib/python3") ||
           strstr(file, "/torchinductor_");
}

bool knows_python(void) { return LOAD(layout); }

void *python_variable_at(const void *frame_object, size_t index) {
    const char *frame = frame_object;
    if (layout->is_entry)
        frame = POINTER_AT(frame, PYTHON_3_11_FRAME_OFFSET);
    size_t first = layout->is_entry ? PYTHON_3_11_VARIABLES_OFFSET : PYTHON_3_10_VARIABLES_OFFSET;
    return layout->owner ? NULL : POINTER_AT(frame, first + (index * sizeof(void *)));
}
