#include "tool/stuck/stacks.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "p2p/long_waits.h"
#include "p2p/progress_thread.h"
#include "tool/stuck/stack_text.h"
#include "wireup/wireup.h"

struct kn_stack_survey {
    pid_t *skipped;
    size_t skipped_count;
    struct kn_lines lines;
    /* The thread and the wave each hold one, since a wave does not wait for ever. */
    atomic_int references;
    atomic_bool is_done;
};

/* Threads with the same stack share a line. */
static void add_line(struct kn_lines *lines, pid_t tid, const char *text)
{
    struct kn_line line = {.state = {.doing = KN_RANK_STACK,
                                     .is_main_thread = tid == getpid(),
                                     .threads = 1,
                                     .site = kn_lines_keep_text(lines, text)},
                           .first = kn_job.rank,
                           .last = kn_job.rank};
    for (struct kn_line *at = lines->items; at < lines->items + lines->count; at++) {
        if (at->first == line.first && at->state.site == line.state.site &&
            at->state.doing == KN_RANK_STACK && !at->state.is_main_thread &&
            !line.state.is_main_thread) {
            at->state.threads++;
            return;
        }
    }
    kn_lines_add(lines, &line, 1);
}

static void add_stack(struct kn_lines *lines, pid_t tid, const struct kn_stack *stack,
                      const struct kn_script_stack *script, const char *call)
{
    char *text = NULL;
    FILE *out = open_memstream(&text, &(size_t){0});
    if (!out)
        return;
    kn_stack_print_sites(out, stack, script, call);
    if (fclose(out) == 0)
        add_line(lines, tid, text);
    free(text);
}

static void release(struct kn_stack_survey *survey)
{
    if (--survey->references)
        return;
    kn_lines_free(&survey->lines);
    free(survey->skipped);
    free(survey);
}

/* It has a thread, since it takes a while and the program may hold a lock that it needs. */
static void *take_stacks(void *argument)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct kn_stack_survey *survey = argument;
    struct kn_snapshot *snapshots;
    kn_python_find();
    pthread_mutex_lock(&mutex);
    const size_t count = kn_snapshots_take(survey->skipped, survey->skipped_count, &snapshots);
    struct kn_stack *stacks = kn_allocate(count + 1, sizeof *stacks);
    kn_unwind(snapshots, count, stacks);
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i < count; i++)
        add_stack(&survey->lines, snapshots[i].tid, &stacks[i], &snapshots[i].script, NULL);
    free(stacks);
    free(snapshots);

    survey->is_done = true;
    release(survey);
    kn_endpoint_wake_poller(kn_endpoints);
    kn_wake_progress_thread(kn_job.local_rank, 0);
    return NULL;
}

static void add_wait(struct kn_lines *lines, const struct kn_long_wait *wait)
{
    struct kn_script_stack *script = KN_NEW(struct kn_script_stack);
    kn_script_stack_take(wait->thread, script);
    add_stack(lines, wait->tid, wait->stack, script, wait->call);
    free(script);
}

struct kn_stack_survey *kn_stack_survey_start(struct kn_lines *lines)
{
    struct kn_stack_survey *survey = KN_NEW(struct kn_stack_survey);
    survey->skipped = kn_allocate(kn_long_wait_count + 1, sizeof *survey->skipped);
    survey->references = 1;
    KN_LIST_FOR_EACH (link, &kn_long_waits) {
        const struct kn_long_wait *wait = KN_CONTAINER(link, struct kn_long_wait, link);
        if (wait->stack) {
            add_wait(lines, wait);
            survey->skipped[survey->skipped_count++] = wait->tid;
        }
    }
    if (kn_thread_count() == (int)survey->skipped_count + kn_progress_thread_runs()) {
        release(survey);
        return NULL;
    }
    pthread_t thread;
    survey->references++;
    if (kn_thread_start_with(&thread, take_stacks, survey))
        pthread_detach(thread);
    else
        survey->references--;
    return survey;
}

bool kn_stack_survey_is_done(const struct kn_stack_survey *survey)
{
    return survey->is_done;
}

void kn_stack_survey_end(struct kn_stack_survey *survey, struct kn_lines *lines)
{
    if (survey->is_done) {
        for (size_t i = 0; i < survey->lines.count; i++) {
            const struct kn_line *line = &survey->lines.items[i];
            kn_lines_keep_text(lines, kn_lines_text(&survey->lines, line->state.site));
            kn_lines_add(lines, line, 1);
        }
    } else {
        bool has_main = false;
        for (size_t i = 0; i < survey->skipped_count; i++)
            has_main |= survey->skipped[i] == getpid();
        add_line(lines, has_main ? 0 : getpid(), KN_UNKNOWN_FRAMES "\n");
    }
    release(survey);
}
