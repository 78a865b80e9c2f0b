/* A rank is asked about a range of ranks that begins with its own, and hands parts of the range on.
 * All this happens on endpoint 0. */
#include "tool/stuck/survey.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "p2p/sleepers.h"
#include "transport/peer.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

enum { BRANCHES = 32 };

/* A progress thread looks once a second, and may then have to connect. */
#define TIME_PER_LEVEL (4 * KN_SECOND)
#define TIME_FOR_STACKS (KN_SECOND / 2)

/* The tag of a packet. Its token is the asker's survey, and its source the branch. */
enum { ASK, ANSWER };

struct ask {
    int32_t question, ranks;
};

struct survey {
    struct kn_link link;
    uint32_t id;
    struct ask ask;
    /* Whom to answer, or what to call. */
    struct kn_peer *asker;
    struct kn_header reply;
    void (*done)(const struct kn_tally *tally, const struct kn_lines *lines);
    int64_t began, deadline;
    /* One bit for each branch. */
    uint64_t unanswered;
    bool described;
    struct kn_tally tally;
    struct kn_lines lines;
};

/* An answer on its way: a tally, and then lines. */
struct letter {
    struct kn_pending_send pending;
    struct kn_destination destination;
    char bytes[];
};

static struct kn_list surveys;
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
static int branch_ranks(const struct survey *survey, int branch, int *first)
{
    int size = branch_size(survey->ask.ranks), skipped = 1 + branch * size;
    *first = (int)(((int64_t)kn_job.rank + skipped) % kn_job.size);
    return KN_MIN(size, survey->ask.ranks - skipped);
}

static struct kn_header header_of(int tag, uint32_t token, int branch, size_t bytes)
{
    struct kn_header header = kn_header_of(KN_PACKET_WAVE, token, bytes);
    header.tag = tag;
    header.source = branch;
    return header;
}

struct kn_activity kn_process_activity(void)
{
    struct kn_activity sum = {-own_packets.packets_sent, -own_packets.packets_received, 0};
    KN_FOR_EACH_ENDPOINT (endpoint)
        add_activity(&sum, &endpoint->activity);
    return sum;
}

static void ask_for_stacks(void)
{
    KN_LIST_FOR_EACH (link, &kn_long_waits) {
        struct kn_long_wait *wait = KN_CONTAINER(link, struct kn_long_wait, link);
        wait->wants_stack = !wait->depth;
        if (wait->wants_stack)
            kn_waiter_wake(wait->waiter);
    }
}

static struct survey *begin(struct ask ask)
{
    static uint32_t last_id;
    struct survey *survey = KN_NEW(struct survey);
    *survey = (struct survey){.id = ++last_id, .ask = ask, .began = kn_running_time()};
    survey->deadline = survey->began;
    for (int ranks = ask.ranks; ranks > 1; ranks = branch_size(ranks))
        survey->deadline += TIME_PER_LEVEL;
    kn_list_append(&surveys, &survey->link);
    atomic_fetch_add_explicit(&open_count, 1, memory_order_relaxed);
    for (int branch = 0, first, ranks; branch < BRANCHES; branch++) {
        if ((ranks = branch_ranks(survey, branch, &first)) <= 0)
            break;
        struct kn_header header = header_of(ASK, survey->id, branch, sizeof ask);
        kn_peer_send_copy(kn_peer_of(first), &header, &(struct ask){ask.question, ranks});
        own_packets.packets_sent++;
        survey->unanswered |= UINT64_C(1) << branch;
    }
    if (ask.question == KN_ASK_LINES)
        KN_WITH_ALL_LOCKS(ask_for_stacks());
    return survey;
}

void kn_survey_start(enum kn_question question,
                     void (*done)(const struct kn_tally *tally, const struct kn_lines *lines))
{
    begin((struct ask){question, kn_job.size})->done = done;
}

static void add_tally(struct kn_tally *sum, const struct kn_tally *part)
{
    add_activity(&sum->activity, &part->activity);
    sum->blocked += part->blocked;
    sum->threaded += part->threaded;
    sum->with_idle_threads += part->with_idle_threads;
}

static bool has_stacks(void)
{
    KN_LIST_FOR_EACH (link, &kn_long_waits)
        if (!KN_CONTAINER(link, struct kn_long_wait, link)->depth)
            return false;
    return true;
}

static void answer_for_self(struct survey *survey, int64_t now)
{
    if (survey->ask.question == KN_ASK_TALLY)
        add_tally(&survey->tally, (struct kn_tally[]){kn_own_tally()});
    else if (has_stacks() || now - survey->began > TIME_FOR_STACKS)
        kn_lines_describe_self(&survey->lines, kn_is_progress_thread() ? NULL : kn_call);
    else
        return;
    survey->described = true;
}

static void add_missing(struct survey *survey, enum kn_doing doing, int first, int ranks)
{
    for (int count; ranks > 0; first += count, ranks -= count) {
        first %= kn_job.size;
        count = KN_MIN(ranks, kn_job.size - first);
        struct kn_line line;
        memset(&line, 0, sizeof line);
        line.state.doing = doing;
        line.first = first;
        line.last = first + count - 1;
        kn_lines_add(&survey->lines, &line, 1);
    }
}

static void letter_left(struct kn_pending_send *pending)
{
    free(pending);
}

static void send_answer(const struct survey *survey)
{
    size_t line_bytes = survey->lines.count * sizeof(struct kn_line);
    size_t bytes = sizeof survey->tally + line_bytes;
    struct letter *letter = kn_allocate(1, sizeof *letter + bytes);
    memcpy(letter->bytes, &survey->tally, sizeof survey->tally);
    if (line_bytes)
        memcpy(letter->bytes + sizeof survey->tally, survey->lines.items, line_bytes);
    letter->pending.header = header_of(ANSWER, survey->reply.token, survey->reply.source, bytes);
    letter->pending.data = kn_data_bytes(letter->bytes, bytes);
    letter->pending.done = letter_left;
    kn_peer_send(survey->asker, &letter->pending);
    own_packets.packets_sent++;
}

static void conclude(struct survey *survey)
{
    kn_list_remove(&surveys, &survey->link);
    atomic_fetch_sub_explicit(&open_count, 1, memory_order_relaxed);
    if (survey->ask.question == KN_ASK_LINES) {
        for (int branch = 0, first; branch < BRANCHES; branch++) {
            if (survey->unanswered >> branch & 1) {
                int ranks = branch_ranks(survey, branch, &first);
                add_missing(survey, KN_DOING_SILENT, first, 1);
                add_missing(survey, KN_DOING_UNASKED, first + 1, ranks - 1);
            }
        }
        kn_lines_fold(&survey->lines);
    }
    if (survey->asker)
        send_answer(survey);
    else
        survey->done(&survey->tally, &survey->lines);
    free(survey->lines.items);
    free(survey);
}

void kn_surveys_advance(void)
{
    int64_t now = surveys.first ? kn_running_time() : 0;
    KN_LIST_FOR_EACH (link, &surveys) {
        struct survey *survey = KN_CONTAINER(link, struct survey, link);
        if (!survey->described)
            KN_WITH_ALL_LOCKS(answer_for_self(survey, now));
        if (survey->described && (!survey->unanswered || now > survey->deadline))
            conclude(survey);
    }
}

bool kn_surveys_are_open(void)
{
    return atomic_load_explicit(&open_count, memory_order_relaxed) > 0;
}

/* An answer that comes too late finds no survey. */
static void take_answer(const struct kn_header *header, const char *payload)
{
    KN_LIST_FOR_EACH (link, &surveys) {
        struct survey *survey = KN_CONTAINER(link, struct survey, link);
        if (survey->id != header->token)
            continue;
        struct kn_tally tally;
        memcpy(&tally, payload, sizeof tally);
        add_tally(&survey->tally, &tally);
        kn_lines_add(&survey->lines, payload + sizeof tally,
                     (kn_header_length(header) - sizeof tally) / sizeof(struct kn_line));
        survey->unanswered &= ~(UINT64_C(1) << header->source);
    }
}

void kn_survey_packet_arrived(struct kn_peer *peer, const struct kn_header *header,
                              const void *payload)
{
    own_packets.packets_received++;
    if (header->tag == ANSWER) {
        take_answer(header, payload);
    } else {
        struct ask ask;
        memcpy(&ask, payload, sizeof ask);
        struct survey *survey = begin(ask);
        survey->asker = peer;
        survey->reply = *header;
    }
    kn_surveys_advance();
}

static void letter_came(struct kn_destination *destination)
{
    struct letter *letter = KN_CONTAINER(destination, struct letter, destination);
    kn_survey_packet_arrived(NULL, &letter->pending.header, letter->bytes);
    free(letter);
}

struct kn_destination *kn_survey_packet_arriving(struct kn_peer *peer,
                                                 const struct kn_header *header)
{
    struct letter *letter = kn_allocate(1, sizeof *letter + kn_header_length(header));
    letter->pending.header = *header;
    letter->destination = (struct kn_destination){
        kn_data_bytes(letter->bytes, kn_header_length(header)), letter_came};
    return &letter->destination;
}
