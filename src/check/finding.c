#include "check/finding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/json.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "check/mutex.h"
#include "debug/site.h"
#include "node/node.h"
#include "wireup/failed.h"
#include "wireup/proof.h"
#include "wireup/wireup.h"

#define LONGEST_PRINTING (30 * KN_SECOND)

unsigned kn_checked_kinds;

static const char *const kind_names[KN_FINDING_KINDS] = {
    [KN_FINDING_TYPE] = "type",         [KN_FINDING_COLLECTIVE] = "collective",
    [KN_FINDING_SIZE] = "size",         [KN_FINDING_IN_USE] = "in-use",
    [KN_FINDING_CONFLICT] = "conflict", [KN_FINDING_EPOCH] = "epoch",
    [KN_FINDING_READY] = "ready",       [KN_FINDING_LEAK] = "leak",
    [KN_FINDING_STALE] = "stale",       [KN_FINDING_BUFFERING] = "buffering",
    [KN_FINDING_DEADLOCK] = "deadlock", [KN_FINDING_THREAD] = "thread",
};

static char *json_path;
static atomic_bool has_findings, is_exiting;
/* The mutex guards the keys of this process's findings, and the JSON file. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_map seen;

static int remove_ignored(unsigned *kinds)
{
    const char *rest = kn_setting_text(KOINE_CHECK_IGNORE);
    while (*(rest += strspn(rest, ", \t"))) {
        const size_t length = strcspn(rest, ", \t");
        int kind = 0;
        while (kind < KN_FINDING_KINDS &&
               (strncasecmp(rest, kind_names[kind], length) != 0 || kind_names[kind][length]))
            kind++;
        if (kind == KN_FINDING_KINDS) {
            kn_describe_fault("KOINE_CHECK_IGNORE names '%.*s'; the kinds are %s",
                              (int)KN_MIN(length, 100), rest, kind_names[0]);
            for (kind = 1; kind < KN_FINDING_KINDS; kind++)
                kn_describe_fault("%s, %s", kn_fault(), kind_names[kind]);
            return MPI_ERR_OTHER;
        }
        *kinds &= ~(1U << kind);
        rest += length;
    }
    return MPI_SUCCESS;
}

/* Each rank appends its own findings, since one that ends the job cannot wait for rank 0. */
static int prepare_json(const char *path)
{
    /* The program may change its directory. */
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    if (asprintf(&json_path, "%s%s%s", folder ?: "", folder ? "/" : "", path) < 0)
        json_path = NULL;
    free(folder);
    if (kn_job.rank > 0 || kn_env("PMI_SPAWNED"))
        return MPI_SUCCESS;
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return kn_fail(MPI_ERR_OTHER, "KOINE_CHECK_JSON is '%s', which cannot be written: %s", path,
                       strerror(errno));
    close(fd);
    return MPI_SUCCESS;
}

int kn_findings_configure(unsigned *kinds)
{
    const char *path = kn_setting_text(KOINE_CHECK_JSON);
    *kinds = *path || kn_setting_switch(KOINE_CHECK) ? (1U << KN_FINDING_KINDS) - 1 : 0;
    KN_TRY(remove_ignored(kinds));
    return *path ? prepare_json(path) : MPI_SUCCESS;
}

struct kn_side kn_side_here(void)
{
    return (struct kn_side){kn_job.rank, kn_call, kn_site_here(NULL)};
}

/* glibc lets an exit handler call exit(), and runs the remaining ones. */
static void fail_exit(int status, void *unused)
{
    if ((status & 0xff) == 0 && !kn_is_forked_child)
        exit(1);
}

/* A handler that is added while destructors run comes after all of them. */
void kn_findings_note_exit(void)
{
    is_exiting = true;
    if (has_findings)
        on_exit(fail_exit, NULL);
}

static void count_finding(void)
{
    if (!atomic_exchange(&has_findings, true) && is_exiting)
        on_exit(fail_exit, NULL);
}

/* In a node's entry for a finding, beside its key. */
enum { IS_CLAIMED = 1, IS_PRINTED = 2 };

/* The format tells faults of one kind at one place apart, and the sides' order does not matter. */
static uint64_t key_of(const char *format, const struct kn_side *sides, size_t count)
{
    uint64_t key = kn_hash_text(0, format);
    for (size_t i = 0; i < count; i++)
        key += kn_hash_text(kn_hash_text(0, sides[i].call), sides[i].site ?: "");
    return (key | IS_CLAIMED) & ~(uint64_t)IS_PRINTED;
}

static bool is_new_to_process(uint64_t key)
{
    KN_HOLD_MUTEX(&mutex);
    const bool is_new = !kn_map_get(&seen, key);
    kn_map_put(&seen, key, &seen);
    return is_new;
}

/* Says whether this rank is to print it. Any other waits for that, since it may go on to end the
 * job, unless the first may have died. `*entry` is left alone if the node has no room. */
static bool claim(uint64_t key, _Atomic uint64_t **entry)
{
    for (size_t i = 0; kn_node && i < KN_LENGTH(kn_node->findings); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&kn_node->findings[i], &found, key)) {
            *entry = &kn_node->findings[i];
            return true;
        }
        if ((found & ~(uint64_t)IS_PRINTED) != key)
            continue;
        const int64_t deadline = kn_now() + LONGEST_PRINTING;
        while (kn_node->findings[i] == key && kn_now() < deadline && !kn_failed_count())
            usleep(1000);
        return false;
    }
    return true;
}

static struct kn_source source_of(const struct kn_side *side)
{
    struct kn_source source = {0};
    if (side->site)
        kn_site_resolve(side->site, &source);
    return source;
}

static void print_json(FILE *out, enum kn_finding_kind kind, const struct kn_side *sides,
                       size_t count, const char *text)
{
    kn_json_print_member(out, "{", "kind", kind_names[kind]);
    kn_json_print_member(out, ", ", "text", text);
    fprintf(out, ", \"rank\": %d, \"sides\": [", kn_job.rank);
    for (size_t i = 0; i < count; i++) {
        const struct kn_source source = source_of(&sides[i]);
        fprintf(out, "%s{\"rank\": %d", i ? ", " : "", sides[i].rank);
        kn_json_print_member(out, ", ", "call", sides[i].call);
        kn_json_print_member(out, ", ", "function", source.function);
        kn_json_print_member(out, ", ", "file", source.line ? source.file : NULL);
        fprintf(out, source.line ? ", \"line\": %d}" : ", \"line\": null}", source.line);
    }
    fputs("]}\n", out);
}

void kn_finding_record(enum kn_finding_kind kind, const struct kn_side *sides, size_t count,
                       const char *text)
{
    if (!kn_checks(kind))
        return;
    count_finding();
    char *line = NULL;
    size_t bytes;
    FILE *out = json_path ? open_memstream(&line, &bytes) : NULL;
    if (!out)
        return;
    print_json(out, kind, sides, count, text);
    fclose(out);
    KN_HOLD_MUTEX(&mutex);
    const int fd = open(json_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    /* On NFS, appends from several nodes overwrite each other without a lock. */
    if (fd >= 0)
        fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_WRLCK});
    if (fd < 0 || write(fd, line, bytes) != (ssize_t)bytes)
        kn_warn("a finding cannot be added to %s: %s", json_path, strerror(errno));
    if (fd >= 0)
        close(fd);
    free(line);
}

static void print_side(FILE *out, const struct kn_side *side)
{
    const struct kn_source source = source_of(side);
    fprintf(out, "\n  rank %d: %s", side->rank, side->call);
    if (*source.function)
        fprintf(out, " in %s", source.function);
    if (source.line)
        fprintf(out, " at %s:%d", source.file, source.line);
}

static void print(enum kn_finding_kind kind, const struct kn_side *sides, size_t count,
                  const char *text)
{
    char message[KN_MESSAGE_BYTES] = "";
    FILE *out = fmemopen(message, sizeof message - 1, "w");
    if (out) {
        fprintf(out, "check (%s): %s", kind_names[kind], text);
        for (size_t i = 0; i < count; i++)
            print_side(out, &sides[i]);
        fclose(out);
    }
    kn_warn("%s", message);
}

static void report(enum kn_finding_kind kind, struct kn_side first, struct kn_side second,
                   const char *format, va_list arguments)
{
    const struct kn_side sides[] = {first.call ? first : second, second};
    const size_t count = !!first.call + !!second.call;
    const uint64_t key = key_of(format, sides, count);
    _Atomic uint64_t *entry = NULL;
    count_finding();
    if (!is_new_to_process(key) || !claim(key, &entry))
        return;
    char text[KN_MESSAGE_BYTES / 2];
    vsnprintf(text, sizeof text, format, arguments);
    kn_finding_record(kind, sides, count, text);
    print(kind, sides, count, text);
    if (entry)
        *entry = key | IS_PRINTED;
}

void kn_long_finding(enum kn_finding_kind kind, const struct kn_side *sides, size_t count,
                     const char *text, const char *lines)
{
    if (!is_new_to_process(key_of(text, sides, count)))
        return;
    kn_finding_record(kind, sides, count, text);
    kn_warn("check (%s): %s%.*s", kind_names[kind], text, (int)strlen(lines) - 1, lines);
}

void kn_finding(enum kn_finding_kind kind, struct kn_side first, struct kn_side second,
                const char *format, ...)
{
    if (!kn_checks(kind))
        return;
    va_list arguments;
    va_start(arguments, format);
    report(kind, first, second, format, arguments);
    va_end(arguments);
}

void kn_fatal_finding(enum kn_finding_kind kind, struct kn_side first, struct kn_side second,
                      const char *format, ...)
{
    if (!kn_checks(kind))
        return;
    va_list arguments;
    va_start(arguments, format);
    report(kind, first, second, format, arguments);
    va_end(arguments);
    kn_fatal("the job cannot go on after a finding of kind %s", kind_names[kind]);
}
