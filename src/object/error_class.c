#include "object/error_class.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"

static const struct predefined {
    int class;
    const char *name, *meaning;
} predefined[] = {
#define KN_ERROR_CLASS(class, meaning) {class, #class, meaning},
#include "object/error_class.def"
#undef KN_ERROR_CLASS
};

/* A captured code is its class plus CLASSES times a serial number, and is never given to another
 * description. The first ones of each class lie between the tool interface's codes and
 * MPI_ERR_LASTCODE. Above that come users' classes and codes, and then the other captured ones,
 * which end with MPICH's MPI_ERR_LASTCODE. */
enum {
    CLASSES = 128,
    FIRST_CAPTURED = 8 * CLASSES,
    FIRST_ADDED = MPI_ERR_LASTCODE + 1,
    ADDED_END = 1 << 24,
    CAPTURED_END = 1 << 30,
};

/* The descriptions of the latest codes. An older code has only that of its class. */
static struct captured {
    int code;
    uint64_t last_use;
    const char *call;
    char text[MPI_MAX_ERROR_STRING];
} captured[512];

struct added {
    int class;
    char *text;
};

/* Users' classes and codes, by number. */
static struct kn_map added;

int kn_last_used_code = MPI_ERR_LASTCODE;

/* Any thread may call these functions at any thread level, with any lock or none. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

#define RETURN_LOCKED(expression)                                                                  \
    do {                                                                                           \
        pthread_mutex_lock(&mutex);                                                                \
        int result = (expression);                                                                 \
        pthread_mutex_unlock(&mutex);                                                              \
        return result;                                                                             \
    } while (0)

static const struct predefined *find_predefined(int class)
{
    for (size_t i = 0; i < KN_LENGTH(predefined); i++)
        if (predefined[i].class == class)
            return &predefined[i];
    return NULL;
}

static struct added *find_added(int code)
{
    return kn_map_get(&added, (uint64_t)code);
}

bool kn_error_is_captured(int code)
{
    return (code >= FIRST_CAPTURED && code < MPI_ERR_LASTCODE) ||
           (code >= ADDED_END && code < CAPTURED_END);
}

static int class_of(int code)
{
    const struct added *entry = find_added(code);
    if (entry)
        return entry->class;
    if (find_predefined(code))
        return code;
    int class = code % CLASSES;
    return kn_error_is_captured(code) && class && find_predefined(class) ? class : -1;
}

int kn_error_class_of(int code)
{
    RETURN_LOCKED(class_of(code));
}

const char *kn_error_class_name(int class)
{
    const struct predefined *entry = find_predefined(class);
    return entry ? entry->name : NULL;
}

/* 0 if the class has used them all. */
static int unused_code(int class)
{
    static int given[CLASSES];
    int code = FIRST_CAPTURED + CLASSES * given[class] + class;
    if (code >= FIRST_ADDED)
        code += ADDED_END - FIRST_ADDED;
    if (code >= CAPTURED_END)
        return 0;
    given[class]++;
    return code;
}

/* The code for that text in the running call, or 0. An error that repeats keeps its code. */
static int code_for(int class, const char *text)
{
    static uint64_t uses;
    struct captured wanted = {.last_use = ++uses, .call = kn_call}, *oldest = captured;
    snprintf(wanted.text, sizeof wanted.text, "%s", text);
    /* Entries are taken in order, so the first unused one ends the search. */
    for (struct captured *entry = captured;
         entry < captured + KN_LENGTH(captured) && oldest->last_use; entry++) {
        if (entry->code % CLASSES == class && entry->call == wanted.call &&
            strcmp(entry->text, wanted.text) == 0) {
            entry->last_use = uses;
            return entry->code;
        }
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    wanted.code = unused_code(class);
    if (wanted.code)
        *oldest = wanted;
    return wanted.code;
}

static int capture(int class)
{
    int code = code_for(class, *kn_fault() ? kn_fault() : find_predefined(class)->meaning);
    if (!code)
        return class;
    kn_forget_fault();
    return code;
}

int kn_error_capture(int class_or_code)
{
    if (class_or_code <= MPI_SUCCESS || class_or_code >= CLASSES ||
        class_or_code == MPI_ERR_IN_STATUS || !find_predefined(class_or_code))
        return class_or_code;
    RETURN_LOCKED(capture(class_or_code));
}

static struct captured *find_captured(int code)
{
    for (size_t i = 0; kn_error_is_captured(code) && i < KN_LENGTH(captured); i++)
        if (captured[i].code == code)
            return &captured[i];
    return NULL;
}

static int claim(int code)
{
    const struct captured *entry = find_captured(code);
    return entry ? code_for(code % CLASSES, entry->text) ?: code : code;
}

int kn_error_claim(int code)
{
    RETURN_LOCKED(claim(code));
}

static _Thread_local struct {
    int code, class;
} latest_stripped;

int kn_error_strip(int code, int class)
{
    if (kn_error_is_captured(code)) {
        latest_stripped.code = code;
        latest_stripped.class = class;
    }
    return class;
}

int kn_error_for_user(int code)
{
    const int class = kn_error_is_captured(code) ? code % CLASSES : 0;
    return class >= MPIX_ERR_PROC_FAILED && class <= MPIX_ERR_REVOKED ? kn_error_strip(code, class)
                                                                      : code;
}

static int no_such_code(int code)
{
    return kn_fail(MPI_ERR_ARG, "errorcode is %d, which is no error code", code);
}

int kn_error_class(int errorcode, int *errorclass)
{
    int class = kn_error_class_of(errorcode);
    if (class < 0)
        return no_such_code(errorcode);
    *errorclass = class;
    return MPI_SUCCESS;
}

static int write_string(int code, char *string, int *length)
{
    int class = class_of(code);
    if (class < 0)
        return no_such_code(code);
    const struct captured *fault = find_captured(code);
    const struct added *entry = find_added(code);
    if (fault)
        snprintf(string, MPI_MAX_ERROR_STRING, "%s: %.*s", fault->call,
                 MPI_MAX_ERROR_STRING - 3 - (int)strlen(fault->call), fault->text);
    else
        stpcpy(string, entry ? entry->text ?: "" : find_predefined(class)->meaning);
    /* The program may be asking about an earlier error, so the text says which one it describes. */
    const struct captured *latest =
        code == latest_stripped.class ? find_captured(latest_stripped.code) : NULL;
    const size_t used = strlen(string);
    if (latest)
        snprintf(string + used, MPI_MAX_ERROR_STRING - used, "; the latest such error: %s: %.400s",
                 latest->call, latest->text);
    *length = (int)strlen(string);
    return MPI_SUCCESS;
}

int kn_error_string(int errorcode, char *string, int *resultlen)
{
    RETURN_LOCKED(write_string(errorcode, string, resultlen));
}

/* With class 0, the new number is a class. One that was removed is not used again soon. */
static int add(int class, int *code)
{
    static int last = MPI_ERR_LASTCODE;
    if (added.count == ADDED_END - FIRST_ADDED)
        return kn_fail(MPI_ERR_OTHER, "the program has added %zu classes and codes, the limit",
                       added.count);
    do
        last = last + 1 < ADDED_END ? last + 1 : FIRST_ADDED;
    while (find_added(last));
    *code = last;
    struct added *entry = KN_NEW(struct added);
    entry->class = class ? class : *code;
    kn_map_put(&added, (uint64_t)*code, entry);
    if (!class)
        kn_last_used_code = KN_MAX(kn_last_used_code, *code);
    return MPI_SUCCESS;
}

int kn_add_error_class(int *errorclass)
{
    RETURN_LOCKED(add(0, errorclass));
}

static int add_code(int class, int *code)
{
    if (class <= MPI_SUCCESS || class_of(class) != class)
        return kn_fail(MPI_ERR_ARG, "errorclass is %d, which is no error class", class);
    return add(class, code);
}

int kn_add_error_code(int errorclass, int *errorcode)
{
    RETURN_LOCKED(add_code(errorclass, errorcode));
}

/* With NULL, removes the string. */
static int set_string(int code, const char *text)
{
    struct added *entry = find_added(code);
    if (!entry)
        return kn_fail(MPI_ERR_ARG, "errorcode is %d, which the program did not add", code);
    if (!text && !entry->text)
        return kn_fail(MPI_ERR_ARG, "errorcode is %d, which has no string", code);
    free(entry->text);
    entry->text = text ? kn_copy_string(text) : NULL;
    return MPI_SUCCESS;
}

int kn_add_error_string(int errorcode, const char *string)
{
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return kn_fail(MPI_ERR_ARG, "string has %zu characters; the most is %d", strlen(string),
                       MPI_MAX_ERROR_STRING - 1);
    RETURN_LOCKED(set_string(errorcode, string));
}

int kn_remove_error_string(int errorcode)
{
    RETURN_LOCKED(set_string(errorcode, NULL));
}

static int remove_added(int number, bool is_class)
{
    const char *noun = is_class ? "class" : "code";
    struct added *entry = find_added(number);
    if (!entry || (entry->class == number) != is_class)
        return kn_fail(MPI_ERR_ARG, "error%s is %d, which is no %s that the program added", noun,
                       number, noun);
    if (entry->text)
        return kn_fail(MPI_ERR_ARG, "error%s is %d, which still has a string", noun, number);
    int last_class = MPI_ERR_LASTCODE;
    for (size_t i = 0; i < added.capacity; i++) {
        const struct added *other = added.entries[i].value;
        int code = (int)added.entries[i].key, class = other && other != entry ? other->class : 0;
        if (class == number)
            return kn_fail(MPI_ERR_ARG, "errorclass is %d, which still has code %d", number, code);
        last_class = KN_MAX(last_class, class);
    }
    kn_map_remove(&added, (uint64_t)number);
    free(entry);
    kn_last_used_code = last_class;
    return MPI_SUCCESS;
}

int kn_remove_error_class(int errorclass)
{
    RETURN_LOCKED(remove_added(errorclass, true));
}

int kn_remove_error_code(int errorcode)
{
    RETURN_LOCKED(remove_added(errorcode, false));
}
