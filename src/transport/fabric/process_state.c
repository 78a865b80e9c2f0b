#include "transport/fabric/process_state.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/loaded_objects.h"
#include "base/memory.h"

enum { MOST_VARIABLES = 32 };

struct kn_process_state {
    struct sigaction actions[NSIG];
    sigset_t mask;
    cpu_set_t cpus;
    bool knows_cpus;
    struct kn_loaded_objects objects;
    char *variables[MOST_VARIABLES];
    int variable_count;
};

/* Libraries keep what getenv() gave them, and another thread may be walking an earlier array, so
 * nothing that has been part of the environment is freed. The list is for leak checkers. */
static void *allocate_for_good(size_t bytes)
{
    static void **newest;
    void **block = kn_allocate(1, sizeof *block + bytes);
    *block = __atomic_exchange_n(&newest, block, __ATOMIC_RELAXED);
    return block + 1;
}

static bool is_own_variable(const struct kn_process_state *state, const char *entry)
{
    for (int i = 0; i < state->variable_count; i++)
        if (state->variables[i] == entry)
            return true;
    return false;
}

/* setenv() and unsetenv() move and free the array that other threads read. This publishes a new
 * one instead. Of two entries with one name, getenv() takes the first. */
static void replace_environment(const struct kn_process_state *state, bool with_own)
{
    char **old = environ;
    size_t count = 0, used = 0;
    while (old && old[count])
        count++;
    char **entries = allocate_for_good((count + state->variable_count + 1) * sizeof *entries);
    for (int i = 0; i < state->variable_count && with_own; i++)
        entries[used++] = state->variables[i];
    for (size_t i = 0; i < count; i++)
        if (!is_own_variable(state, old[i]))
            entries[used++] = old[i];
    /* Pairs with the dependent loads of getenv(). */
    __atomic_store_n(&environ, entries, __ATOMIC_RELEASE);
}

static void add_variable(struct kn_process_state *state, const char *entry, size_t length)
{
    if (state->variable_count < MOST_VARIABLES)
        state->variables[state->variable_count++] =
            memcpy(allocate_for_good(length + 1), entry, length);
}

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

void kn_set_defaults(struct kn_process_state *state, const char *format, ...)
{
    char group[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(group, sizeof group, format, arguments);
    va_end(arguments);
    for (const char *word = group; *word; word = next_word(word)) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "= "), word);
        if (getenv(name))
            return;
    }
    for (const char *word = group; *word; word = next_word(word))
        if (word[strcspn(word, "= ")] == '=')
            add_variable(state, word, strcspn(word, " "));
    replace_environment(state, true);
}

void kn_override_variable(struct kn_process_state *state, const char *entry)
{
    add_variable(state, entry, strlen(entry));
    replace_environment(state, true);
}

struct kn_process_state *kn_process_state_save(void)
{
    struct kn_process_state *state = KN_NEW(struct kn_process_state);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &state->mask);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state->actions[number]);
    state->knows_cpus = sched_getaffinity(0, sizeof state->cpus, &state->cpus) == 0;
    state->objects = kn_loaded_objects();
    return state;
}

static bool is_in_library(const struct kn_process_state *state, void *library, void *function)
{
    struct link_map *object, *named;
    if (!dladdr1(function, &(Dl_info){0}, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &named) == 0 && named == object)
        return true;
    for (size_t i = 0; i < state->objects.count; i++)
        if (state->objects.items[i].dlpi_addr == object->l_addr)
            return false;
    return true;
}

void kn_process_state_restore(struct kn_process_state *state, bool has_threads, void *library)
{
    if (state->variable_count)
        replace_environment(state, false);
    if (state->knows_cpus)
        sched_setaffinity(0, sizeof state->cpus, &state->cpus);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != state->actions[number].sa_handler &&
            (!has_threads || is_in_library(state, library, (void *)now.sa_handler)))
            sigaction(number, &state->actions[number], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &state->mask, NULL);
    free(state->objects.items);
    free(state);
}
