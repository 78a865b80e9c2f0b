#include "tool/profile/timeline.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/settings.h"
#include "wireup/proof.h"

static char path[PATH_MAX + 32];
static FILE *file;
static bool has_events;
static int64_t calls_left_out;
/* As on a real machine, no two processes have a thread id in common. */
static int last_thread_id;

int kn_timeline_open(const char *name)
{
    /* A spawned world inherits the setting, and must not write over its parents' file. */
    if (kn_env("PMI_SPAWNED")) {
        uint32_t suffix;
        kn_random(&suffix, sizeof suffix);
        snprintf(path, sizeof path, "%s.%08" PRIx32, name, suffix);
    } else {
        snprintf(path, sizeof path, "%s", name);
    }
    file = fopen(path, "ae");
    if (!file)
        return kn_fail(MPI_ERR_OTHER, "the timeline cannot be written to %.200s: %s", path,
                       strerror(errno));
    return MPI_SUCCESS;
}

bool kn_timeline_is_open(void)
{
    return file;
}

/* In microseconds, and with a point whatever the program's locale. */
static void print_time(const char *key, int64_t nanoseconds)
{
    fprintf(file, "\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void name_rank(const struct kn_rank_profile *profile)
{
    char name[sizeof profile->host + 32];
    snprintf(name, sizeof name, "rank %d on %s", profile->rank, profile->host);
    /* Perfetto takes process 0 for the kernel's idle task. */
    fprintf(file, "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":",
            profile->rank + 1);
    kn_json_print_string(file, name);
    fputs("}}", file);
}

void kn_timeline_add(const struct kn_rank_profile *profile, const struct kn_timeline_span *spans,
                     size_t count, int64_t origin)
{
    /* A pipe or a terminal has nothing to cut off. */
    if (!has_events && ftruncate(fileno(file), 0) != 0 && errno != EINVAL)
        kn_warn("%s cannot be emptied: %s", path, strerror(errno));
    fputs(has_events ? ",\n" : "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", file);
    has_events = true;
    calls_left_out += profile->calls_left_out;
    name_rank(profile);
    int base = last_thread_id;
    for (const struct kn_timeline_span *span = spans; count--; span++) {
        last_thread_id = KN_MAX(last_thread_id, base + span->thread);
        fprintf(file, ",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,",
                profile->functions[span->function].name, profile->rank + 1, base + span->thread);
        print_time("ts", profile->start - origin + span->start);
        fputc(',', file);
        print_time("dur", span->end - span->start);
        fprintf(file, ",\"args\":{\"calls\":%" PRIu32 ",", span->calls);
        print_time("waiting_us", span->waiting);
        fputs("}}", file);
    }
}

void kn_timeline_close(void)
{
    fputs("\n]}\n", file);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        kn_warn("the timeline in %s is incomplete: %s", path, strerror(errno));
    else if (calls_left_out)
        kn_warn("the timeline in %s is full, and lacks the last %" PRId64 " calls", path,
                calls_left_out);
    file = NULL;
}
