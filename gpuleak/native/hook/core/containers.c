#include "core/containers.h"

#include "core/entry.h"
#include "core/log.h"
#include "core/modules.h"
#include "core/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const passed_on[] = {"GPULEAK_JOURNALS", "GPULEAK_SIMULATED_MACHINE",
                                        "GPULEAK_LOG"};

static bool is_apptainer; /* and not Singularity, which knows only its own prefix */

static bool is_among(const char *word, const char *const *words) {
    for (; *words; words++)
        if (!strcmp(word, *words))
            return true;
    return false;
}

/* The options between the subcommand and the image cannot be told from their values, so this looks
 * at every word up to two in a row that are no options. */
static bool has_option(char **words, const char *letters, const char *const *names) {
    for (unsigned plain_count = 0; *words && plain_count < 2; words++) {
        const char *word = *words;
        plain_count = *word == '-' ? 0 : plain_count + 1;
        bool is_short = word[0] == '-' && word[1] != '-' && !strpbrk(word, "/=:");
        if (is_among(word, names) || (is_short && strpbrk(word, letters)))
            return true;
    }
    return false;
}

/* The words after the subcommand, or NULL if that runs no container. */
static char **container_options(char **arguments) {
    static const char *const commands[] = {"exec", "run", "shell", "test", "start", NULL};
    char **word = arguments + 1;
    while (*word && (**word == '-' || !strcmp(*word, "instance")))
        word += 1 + ((!strcmp(*word, "-c") || !strcmp(*word, "--config")) && word[1]);
    return *word && is_among(*word, commands) ? word + 1 : NULL;
}

/* Apptainer reads a SINGULARITY variable only where its own is unset. */
static const char *variable_read(const char *ending) {
    static char own[64];
    static char inherited[64];
    snprintf(own, sizeof own, "APPTAINER%s", ending);
    snprintf(inherited, sizeof inherited, "SINGULARITY%s", ending);
    return !is_apptainer || (!getenv(own) && getenv(inherited)) ? inherited : own;
}

static void prepend(const char *ending, const char *value, char separator) {
    const char *name = variable_read(ending);
    const char *before = getenv(name);
    char *joined = NULL;
    if (!before || !*before)
        setenv(name, value, 1);
    else if (asprintf(&joined, "%s%c%s", value, separator, before) > 0)
        setenv(name, joined, 1);
    free(joined);
}

static bool can_bind(const char *path) { return !strpbrk(path, ",:") && !access(path, F_OK); }

static bool find_folder_of(const char *path, char folder[PATH_MAX]) {
    if (!path || !realpath(path, folder))
        return false;
    *strrchr(folder, '/') = 0;
    return can_bind(folder);
}

/* The host's own preloads reach the container unless its environment is cleaned. */
static const char *preloads_for(char **options, const char *hook) {
    static const char *const cleaning[] = {"--cleanenv", "--containall", "--compat", NULL};
    bool is_clean = has_option(options, "eC", cleaning) || getenv(variable_read("_CLEANENV")) ||
                    getenv(variable_read("_CONTAINALL")) || getenv(variable_read("ENV_LD_PRELOAD"));
    return is_clean || !getenv("LD_PRELOAD") ? hook : getenv("LD_PRELOAD");
}

void enter_container(char **arguments) {
    static char program[PATH_MAX];
    static char journals[PATH_MAX];
    static char libraries[PATH_MAX];
    if (!arguments[0] || readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        return;
    const char *name = strrchr(program, '/') + 1;
    is_apptainer = !strcmp(name, "apptainer");
    char **options =
        is_apptainer || !strcmp(name, "singularity") ? container_options(arguments) : NULL;
    struct module hook;
    if (!options || !find_module_at((word)direct_entries, &hook))
        return;
    /* A writable image gets no new mount points, and Apptainer gives up if one is missing. */
    static const char *const writing[] = {"--writable", NULL};
    if (has_option(options, "w", writing) || getenv(variable_read("_WRITABLE")) ||
        !find_folder_of(getenv("GPULEAK_JOURNALS"), journals) ||
        !find_folder_of(hook.path, libraries)) {
        log_line(
            "nothing is bound into the container: it is writable, or a folder cannot be bound");
        return;
    }
    const char *binds = getenv(variable_read("_BIND"));
    if (binds && strstr(binds, journals))
        return;
    prepend("_BIND", journals, ',');
    prepend("_BIND", libraries, ',');
    const char *log = getenv("GPULEAK_LOG");
    if (log && *log == '/' && strncmp(log, "/dev/", 5) != 0 && can_bind(log))
        prepend("_BIND", log, ',');
    prepend("ENV_LD_PRELOAD", preloads_for(options, hook.path), ':');
    for (size_t index = 0; index < COUNT_OF(passed_on); index++) {
        char ending[48];
        snprintf(ending, sizeof ending, "ENV_%s", passed_on[index]);
        const char *value = getenv(passed_on[index]);
        if (value)
            setenv(variable_read(ending), value, 1);
    }
    log_line("starting %s again, to bind %s and %s", name, libraries, journals);
    /* Go reads its variables from where the kernel put them, and would not see these. */
    execv(program, arguments); // NOLINT(*GenericTaint): this program, with its own arguments
}
