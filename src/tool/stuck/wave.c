/* A rank is asked about a range of ranks that begins with its own, and hands parts of the range on.
 * The first live rank of each part is asked about it. All this happens on endpoint 0. */
#include "tool/stuck/wave.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "endpoint/task.h"
#include "tool/stuck/stacks.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

enum { BRANCHES = 32 };

/* A progress thread looks once a second, and may then have to connect. */
#define TIME_PER_LEVEL (4 * KN_SECOND)
#define TIME_FOR_SITES (KN_SECOND / 2)
#define TIME_FOR_STACKS (3 * KN_SECOND)

/* The tag of a packet. Its token is the asker's wave, its source the branch, and its context how
 * many of the branch's ranks were skipped. */
enum { ASK, ANSWER };

struct ask {
    int32_t question, ranks;
    uint64_t marker_round;
};

struct wave {
    struct kn_link link;
    uint32_t id;
    struct ask ask;
    /* Whom to answer, or what to call. */
    struct kn_peer *asker;
    struct kn_header request_header;
    kn_wave_done *done;
    int64_t began, deadline;
    /* One bit for each branch. */
    uint64_t unanswered;
    /* How many ranks at the start of each have failed. */
    int skipped[BRANCHES];
    bool has_asked_for_sites, described;
    struct kn_stack_survey *survey;
    struct kn_wave_counters counters;
    struct kn_lines lines;
};

/* An answer on its way: the counters, and then lines. */
struct reply {
    struct kn_pending_send pending;
    struct kn_destination destination;
    char bytes[];
};

static struct kn_list waves;
static atomic_int open_count;
/* The packets of waves, which are no sign that the job can go on. */
static struct kn_activity own_packets;

static void add_activity(struct kn_activity *sum, const struct kn_activity *part)
{
    sum->packets_sent += part->packets_sent;
    sum->packets_received += part->packets_received;
    sum->other += part->other;
}

static int branch_size(int ranks)
{
    return (ranks - 1 + BRANCHES - 1) / BRANCHES;
}

/* The branch's ranks are `*first` and those after it, round the end of the job. */
static int branch_ranks(const struct wave *wave, int branch, int *first)
{
    int size = branch_size(wave->ask.ranks), before = 1 + branch * size;
    *first = (int)(((int64_t)kn_job.rank + before + wave->skipped[branch]) % kn_job.size);
    return KN_MIN(size, wave->ask.ranks - before) - wave->skipped[branch];
}

static struct kn_header header_of(int tag, uint32_t token, int branch, uint64_t skipped,
                                  size_t bytes)
{
    struct kn_header header = kn_header_of(KN_PACKET_WAVE, token, bytes);
    header.tag = tag;
    header.source = branch;
    header.context = skipped;
    return header;
}

struct kn_activity kn_process_activity(void)
{
    const struct kn_marker_counts markers = kn_markers_in_all();
    struct kn_activity sum = {-own_packets.packets_sent - markers.sent,
                              -own_packets.packets_received - markers.received, 0};
    KN_FOR_EACH_ENDPOINT (endpoint)
        add_activity(&sum, &endpoint->activity);
    return sum;
}

static void ask_for_sites(struct wave *wave)
{
    if (wave->ask.question == KN_ASK_COUNTERS || wave->has_asked_for_sites)
        return;
    wave->has_asked_for_sites = true;
    KN_LIST_FOR_EACH (link, &kn_long_waits)
        kn_long_wait_ask_for_site(KN_CONTAINER(link, struct kn_long_wait, link));
}

static void add_missing(struct wave *wave, enum kn_rank_activity doing, int first, int ranks)
{
    for (int count; ranks > 0 && wave->ask.question != KN_ASK_COUNTERS;
         first += count, ranks -= count) {
        first %= kn_job.size;
        count = KN_MIN(ranks, kn_job.size - first);
        struct kn_line line;
        memset(&line, 0, sizeof line);
        line.state.doing = doing;
        line.first = first;
        line.last = first + count - 1;
        kn_lines_add(&wave->lines, &line, 1);
    }
}

static void ask_branch(struct wave *wave, int branch)
{
    struct ask ask = wave->ask;
    int first;
    while ((ask.ranks = branch_ranks(wave, branch, &first)) > 0 && kn_proc_has_failed(first)) {
        add_missing(wave, KN_RANK_FAILED, first, 1);
        wave->skipped[branch]++;
    }
    wave->unanswered &= ~(UINT64_C(1) << branch);
    if (ask.ranks <= 0)
        return;
    struct kn_header header = header_of(ASK, wave->id, branch, wave->skipped[branch], sizeof ask);
    kn_peer_send_copy(kn_peer_of(first), &header, &ask);
    own_packets.packets_sent++;
    wave->unanswered |= UINT64_C(1) << branch;
}

static void replace_failed_ranks(struct wave *wave)
{
    for (int branch = 0, first; branch < BRANCHES; branch++)
        if (wave->unanswered >> branch & 1 && branch_ranks(wave, branch, &first) &&
            kn_proc_has_failed(first))
            ask_branch(wave, branch);
}

static struct wave *begin(struct ask ask)
{
    static uint32_t last_id;
    struct wave *wave = KN_NEW(struct wave);
    *wave = (struct wave){.id = ++last_id, .ask = ask, .began = kn_running_time()};
    wave->deadline = wave->began + (ask.question == KN_ASK_STACKS ? TIME_FOR_STACKS : 0);
    for (int ranks = ask.ranks; ranks > 1; ranks = branch_size(ranks))
        wave->deadline += TIME_PER_LEVEL;
    kn_list_append(&waves, &wave->link);
    atomic_fetch_add_explicit(&open_count, 1, memory_order_relaxed);
    for (int branch = 0; branch < BRANCHES; branch++)
        ask_branch(wave, branch);
    return wave;
}

void kn_wave_start(enum kn_question question, kn_wave_done *done)
{
    struct wave *wave = begin((struct ask){question, kn_job.size, 0});
    wave->done = done;
    (void)KN_TRY_WITH_ALL_LOCKS(ask_for_sites(wave));
}

void kn_wave_count(uint64_t marker_round, kn_wave_done *done)
{
    begin((struct ask){KN_ASK_COUNTERS, kn_job.size, marker_round})->done = done;
}

static void add_counters(struct kn_wave_counters *sum, const struct kn_wave_counters *part)
{
    add_activity(&sum->activity, &part->activity);
    sum->blocked += part->blocked;
    sum->threaded += part->threaded;
    sum->with_idle_threads += part->with_idle_threads;
    sum->failures += part->failures;
    sum->markers.sent += part->markers.sent;
    sum->markers.received += part->markers.received;
}

static void add_own_counters(struct wave *wave)
{
    struct kn_wave_counters own = kn_own_counters();
    if (wave->ask.marker_round)
        own.markers = kn_markers_of_round(wave->ask.marker_round);
    add_counters(&wave->counters, &own);
}

static bool has_sites(void)
{
    KN_LIST_FOR_EACH (link, &kn_long_waits)
        if (!KN_CONTAINER(link, struct kn_long_wait, link)->site)
            return false;
    return true;
}

static void answer_for_self(struct wave *wave, int64_t now)
{
    ask_for_sites(wave);
    if (wave->ask.question == KN_ASK_COUNTERS)
        add_own_counters(wave);
    else if (has_sites() || now - wave->began > TIME_FOR_SITES)
        kn_lines_describe_self(&wave->lines, kn_is_progress_thread() ? NULL : kn_call);
    else
        return;
    wave->described = true;
    if (wave->ask.question == KN_ASK_STACKS)
        wave->survey = kn_stack_survey_start(&wave->lines);
}

static void reply_left(struct kn_pending_send *pending)
{
    free(pending);
}

static void send_answer(const struct wave *wave)
{
    size_t bytes = sizeof wave->counters + kn_lines_pack(&wave->lines, NULL);
    struct reply *reply = kn_allocate(1, sizeof *reply + bytes);
    memcpy(reply->bytes, &wave->counters, sizeof wave->counters);
    kn_lines_pack(&wave->lines, reply->bytes + sizeof wave->counters);
    const struct kn_header *asked = &wave->request_header;
    reply->pending.header = header_of(ANSWER, asked->token, asked->source, asked->context, bytes);
    reply->pending.data = kn_data_bytes(reply->bytes, bytes);
    reply->pending.done = reply_left;
    kn_peer_send(wave->asker, &reply->pending);
    own_packets.packets_sent++;
}

static void conclude(struct wave *wave)
{
    kn_list_remove(&waves, &wave->link);
    atomic_fetch_sub_explicit(&open_count, 1, memory_order_relaxed);
    if (wave->ask.question != KN_ASK_COUNTERS) {
        for (int branch = 0, first; branch < BRANCHES; branch++) {
            if (wave->unanswered >> branch & 1) {
                int ranks = branch_ranks(wave, branch, &first);
                add_missing(wave, KN_RANK_SILENT, first, 1);
                add_missing(wave, KN_RANK_UNASKED, first + 1, ranks - 1);
            }
        }
        kn_lines_merge(&wave->lines);
    }
    if (wave->asker)
        send_answer(wave);
    else
        wave->done(&wave->counters, &wave->lines);
    kn_lines_free(&wave->lines);
    free(wave);
}

void kn_waves_advance(void)
{
    int64_t now = waves.first ? kn_running_time() : 0;
    KN_LIST_FOR_EACH (link, &waves) {
        struct wave *wave = KN_CONTAINER(link, struct wave, link);
        replace_failed_ranks(wave);
        if (!wave->described)
            (void)KN_TRY_WITH_ALL_LOCKS(answer_for_self(wave, now));
        if (wave->survey &&
            (kn_stack_survey_is_done(wave->survey) || now - wave->began > TIME_FOR_STACKS)) {
            kn_stack_survey_end(wave->survey, &wave->lines);
            wave->survey = NULL;
        }
        if (wave->described && !wave->survey && (!wave->unanswered || now > wave->deadline))
            conclude(wave);
    }
}

bool kn_waves_are_open(void)
{
    return atomic_load_explicit(&open_count, memory_order_relaxed) > 0;
}

/* An answer that comes too late finds no wave, or another rank asked in its sender's place. */
static void take_answer(const struct kn_header *header, const char *payload)
{
    KN_LIST_FOR_EACH (link, &waves) {
        struct wave *wave = KN_CONTAINER(link, struct wave, link);
        if (wave->id != header->token || header->context != (uint64_t)wave->skipped[header->source])
            continue;
        struct kn_wave_counters counters;
        memcpy(&counters, payload, sizeof counters);
        add_counters(&wave->counters, &counters);
        kn_lines_unpack(&wave->lines, payload + sizeof counters,
                        kn_header_length(header) - sizeof counters);
        wave->unanswered &= ~(UINT64_C(1) << header->source);
    }
}

/* The task is no sign that the job can go on. So it does not count as running, which is safe as it
 * keeps the lock, and it reports that nothing happened. */
static bool advance_as_task(struct kn_task *task)
{
    kn_endpoints->running_tasks--;
    kn_waves_advance();
    kn_endpoints->running_tasks++;
    return false;
}

/* It must take no other endpoint's lock: the transport may hold a shared worker's mutex, for which
 * that lock's holder waits. */
void kn_wave_packet_arrived(struct kn_peer *peer, const struct kn_header *header,
                            const void *payload)
{
    static struct kn_task advance = {.run = advance_as_task, .follows_peers = true};
    own_packets.packets_received++;
    if (header->tag == ANSWER) {
        take_answer(header, payload);
    } else {
        struct ask ask;
        memcpy(&ask, payload, sizeof ask);
        struct wave *wave = begin(ask);
        wave->asker = peer;
        wave->request_header = *header;
    }
    kn_task_enqueue(kn_endpoints, &advance);
}

static void reply_came(struct kn_destination *destination)
{
    struct reply *reply = KN_CONTAINER(destination, struct reply, destination);
    kn_wave_packet_arrived(NULL, &reply->pending.header, reply->bytes);
    free(reply);
}

struct kn_destination *kn_wave_packet_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct reply *reply = kn_allocate(1, sizeof *reply + kn_header_length(header));
    reply->pending.header = *header;
    reply->destination =
        (struct kn_destination){kn_data_bytes(reply->bytes, kn_header_length(header)), reply_came};
    return &reply->destination;
}
