#include "agent/pmi.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/debugger.h"
#include "agent/reports.h"
#include "common/pool.h"
#include "control/pmi_request.h"

enum { NAME_BYTES = 256, KEY_BYTES = 64 };

KN_PRINTF(2) static void reply(struct kn_rank *rank, const char *format, ...)
{
    enum { ROOM = 2 * KN_PMI_VALUE_BYTES };
    va_list arguments;
    va_start(arguments, format);
    char *line = kn_bytes_reserve(&rank->current->replies.bytes, ROOM);
    int length = vsnprintf(line, ROOM, format, arguments);
    va_end(arguments);
    size_t size = (size_t)KN_MIN(length, ROOM - 1);
    line[size] = '\n';
    rank->current->replies.bytes.size += size + 1;
}

static void refuse(struct kn_rank *rank, const char *what)
{
    const char *why =
        kn_pool_format("rank %u on %s %s", rank->number, rank->local->agent->identity.host, what);
    kn_agent_report_on(rank, KN_REPORT_FAULT, 0, kn_view_of_text(why));
    rank->awaits_launcher = true;
}

static int universe_size(const struct kn_world *world)
{
    return world->hides_universe ? -1 : (int)world->universe_size;
}

/* A client that wants PMI-2 learns from this that it has to do with PMI-1. The fields from `koine`
 * on spare Koine's library two round trips; others ignore them, but need the line to be short. */
static void reply_to_init(struct kn_rank *rank, bool is_known)
{
    const struct kn_world *world = &rank->local->world;
    const char *mapping = kn_table_get(&rank->local->store, "PMI_process_mapping");
    reply(rank,
          "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d koine=1 kvsname=%s appnum=%u "
          "universe=%d mapping=%s%s%s",
          is_known ? 0 : -1, world->name, rank->program, universe_size(world),
          mapping && strlen(mapping) < NAME_BYTES ? mapping : "none",
          world->stop == KN_STOP_IN_INIT ? " hold=1" : "",
          rank->local->agent->identity.tolerates_failures ? " ft=1" : "");
}

static void note_end_of_process(struct kn_rank *rank)
{
    if (rank->is_inactive)
        kn_agent_report_on(rank, KN_REPORT_LEFT, rank->inits, (struct kn_view){0});
    rank->is_inactive = false;
}

static void serve_init(struct kn_rank *rank, struct kn_words fields)
{
    /* A wrapper script has gone on to its next program, and the peers of the last still wait. */
    if (rank->stage == KN_STAGE_INITIALIZED) {
        refuse(rank, "started another MPI program after one that did not call MPI_Finalize");
        return;
    }
    note_end_of_process(rank);
    bool is_known = strcmp(kn_pmi_field(fields, "pmi_version"), "1") == 0;
    reply_to_init(rank, is_known);
    if (!is_known)
        return;
    rank->stage = KN_STAGE_INITIALIZED;
    rank->awaits_init = false;
    rank->barriers = 0;
    kn_agent_note_mpi_process(rank, kn_pmi_field(fields, "pid"));
    if (++rank->inits > rank->local->most_inits)
        kn_agent_report_on(rank, KN_REPORT_INITIALIZED, ++rank->local->most_inits,
                           (struct kn_view){0});
}

static void serve_hold(struct kn_rank *rank, struct kn_words fields)
{
    rank->is_held = rank->awaits_launcher = rank->local->world.stop == KN_STOP_IN_INIT;
    if (rank->is_held)
        kn_agent_report_held(rank);
    else
        kn_bytes_append(&rank->current->replies.bytes, KN_PMI_YES, strlen(KN_PMI_YES));
}

static void serve_finalize(struct kn_rank *rank, struct kn_words fields)
{
    rank->stage = KN_STAGE_FINALIZED;
    rank->is_inactive = false;
    if (!kn_words_value(fields, "unanswered"))
        reply(rank, "cmd=finalize_ack rc=0");
}

static void serve_abort(struct kn_rank *rank, struct kn_words fields)
{
    const char *code = kn_words_value(fields, "exitcode");
    rank->stage = KN_STAGE_ABORTED;
    rank->local->agent->on_abort(rank->local->agent);
    kn_agent_report_on(rank, KN_REPORT_ABORT, code ? (uint32_t)strtol(code, NULL, 10) : 1,
                       kn_view_of_text(kn_pmi_field(fields, "printed")));
    rank->awaits_launcher = true;
}

static void serve_maxes(struct kn_rank *rank, struct kn_words fields)
{
    reply(rank, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0", NAME_BYTES, KEY_BYTES,
          KN_PMI_VALUE_BYTES);
}

static void serve_name(struct kn_rank *rank, struct kn_words fields)
{
    reply(rank, "cmd=my_kvsname kvsname=%s rc=0", rank->local->world.name);
}

static void serve_appnum(struct kn_rank *rank, struct kn_words fields)
{
    reply(rank, "cmd=appnum appnum=%u rc=0", rank->program);
}

static void serve_universe(struct kn_rank *rank, struct kn_words fields)
{
    reply(rank, "cmd=universe_size size=%d rc=0", universe_size(&rank->local->world));
}

static void serve_put(struct kn_rank *rank, struct kn_words fields)
{
    const char *key = kn_pmi_field(fields, "key");
    const char *value = kn_pmi_field(fields, "value");
    if (!*key || strlen(key) > KEY_BYTES || strlen(value) > KN_PMI_VALUE_BYTES) {
        reply(rank, "cmd=put_result rc=-1 msg=key_or_value_has_a_wrong_length");
        return;
    }
    kn_bytes_append(&rank->local->fresh_puts, key, strlen(key) + 1);
    kn_bytes_append(&rank->local->fresh_puts, value, strlen(value) + 1);
    reply(rank, "cmd=put_result rc=0 msg=success");
}

static const char *look_up(const struct kn_agent *agent, const char *world_name, const char *key)
{
    for (const struct kn_local_world *local = agent->newest_world; local; local = local->older)
        if (strcmp(local->world.name, world_name) == 0)
            return kn_table_get(&local->store, key);
    return NULL;
}

static void serve_get(struct kn_rank *rank, struct kn_words fields)
{
    const char *value =
        look_up(rank->local->agent, kn_pmi_field(fields, "kvsname"), kn_pmi_field(fields, "key"));
    if (value)
        reply(rank, "cmd=get_result rc=0 msg=success value=%s", value);
    else
        reply(rank, "cmd=get_result rc=-1 msg=key_not_found value=unknown");
}

static bool report_if_all_arrived(struct kn_local_world *local)
{
    if (!local->in_barrier || local->in_barrier + local->excused < local->rank_count)
        return false;
    kn_agent_report_on(local->ranks, KN_REPORT_ARRIVED, local->rank_count,
                       kn_view_of_bytes(&local->fresh_puts));
    kn_bytes_free(&local->fresh_puts);
    return true;
}

static void serve_barrier(struct kn_rank *rank, struct kn_words fields)
{
    struct kn_local_world *local = rank->local;
    rank->awaits_launcher = rank->is_in_barrier = true;
    rank->barriers++;
    local->in_barrier++;
    if (!report_if_all_arrived(local) && local->in_barrier == 1)
        kn_agent_report_on(rank, KN_REPORT_ARRIVED, 0, (struct kn_view){0});
}

void kn_pmi_excuse(struct kn_rank *rank)
{
    rank->local->dead_ranks++;
    if (rank->is_in_barrier)
        return;
    rank->local->excused++;
    report_if_all_arrived(rank->local);
}

static void serve_blocked(struct kn_rank *rank, struct kn_words fields)
{
    kn_agent_set_blocked(rank, strcmp(kn_pmi_field(fields, "blocked"), "1") == 0);
}

static void serve_state(struct kn_rank *rank, struct kn_words fields)
{
    const char *state = kn_pmi_field(fields, "state");
    rank->stage = strcmp(state, "finalized") == 0  ? KN_STAGE_FINALIZED
                  : strcmp(state, "inactive") == 0 ? KN_STAGE_INACTIVE
                                                   : KN_STAGE_INITIALIZED;
    rank->is_inactive = rank->stage != KN_STAGE_INITIALIZED;
}

static const struct command {
    const char *name;
    void (*serve)(struct kn_rank *, struct kn_words fields);
    bool is_for_launcher;
    enum kn_control_message_type
        report; /* if not 0, the launcher gets it so, and does not answer */
} commands[] = {
    {"get", .serve = serve_get},
    {"put", .serve = serve_put},
    {"barrier_in", .serve = serve_barrier},
    {"init", .serve = serve_init},
    {"hold", .serve = serve_hold},
    {"finalize", .serve = serve_finalize},
    {"abort", .serve = serve_abort},
    {"failing", .report = KN_REPORT_FAILING},
    {"stack", .report = KN_REPORT_STACK},
    {"get_maxes", .serve = serve_maxes},
    {"get_my_kvsname", .serve = serve_name},
    {"get_appnum", .serve = serve_appnum},
    {"get_universe_size", .serve = serve_universe},
    {"set_blocked", .serve = serve_blocked},
    {"set_state", serve_state, .is_for_launcher = true},
    {"set_disconnected", .is_for_launcher = true},
    {"is_inactive", .is_for_launcher = true},
    {"has_any_left", .is_for_launcher = true},
    {"has_failed", .is_for_launcher = true},
    {"node_lost", .is_for_launcher = true},
    {"spawn", .is_for_launcher = true},
    {"spawn_status", .is_for_launcher = true},
    {"publish_name", .is_for_launcher = true},
    {"unpublish_name", .is_for_launcher = true},
    {"lookup_name", .is_for_launcher = true},
};

static void serve_request(struct kn_rank *rank, struct kn_view request)
{
    struct kn_words fields = kn_pmi_parse(request);
    const char *name = kn_pmi_command(fields);
    const struct command *command = commands;
    while (command < commands + KN_LENGTH(commands) && strcmp(command->name, name) != 0)
        command++;
    if (command == commands + KN_LENGTH(commands)) {
        refuse(rank, kn_pool_format("sent \"%.60s\", which is not a PMI-1 request",
                                    kn_words_join(fields, " ")));
        return;
    }
    if (command->serve)
        command->serve(rank, fields);
    if (command->report)
        kn_agent_report_on(rank, command->report, 0, request);
    if (command->is_for_launcher && rank->local->agent->has_lost_launcher) {
        kn_bytes_append(&rank->current->replies.bytes, KN_PMI_NO, strlen(KN_PMI_NO));
    } else if (command->is_for_launcher) {
        rank->awaits_launcher = true;
        kn_agent_report_on(rank, KN_REPORT_REQUEST, rank->inits, request);
    }
}

static bool starts_with(const struct kn_bytes *requests, const char *start)
{
    return requests->size > strlen(start) && memcmp(requests->data, start, strlen(start)) == 0;
}

/* While a request waits for the launcher's answer, later ones stay unread. But another thread or a
 * signal handler may report a failure meanwhile, and the process then ends at once. */
static bool may_serve_next(const struct kn_rank *rank, const struct kn_bytes *requests)
{
    return !rank->awaits_launcher ||
           (rank->stage != KN_STAGE_ABORTED &&
            (starts_with(requests, "cmd=abort ") || starts_with(requests, "cmd=failing ") ||
             starts_with(requests, "cmd=stack ")));
}

static void read_requests(struct kn_reader *reader)
{
    struct kn_pmi_connection *connection = KN_CONTAINER(reader, struct kn_pmi_connection, requests);
    struct kn_rank *rank = connection->rank;
    if (!reader->open) {
        kn_writer_detach(&connection->replies);
        if (connection == rank->current)
            note_end_of_process(rank);
        if (rank->local->world.is_adopted)
            kn_agent_report_end(rank, 0);
        return;
    }
    /* A script's last program may have sent its finalize on the other socket. */
    if (connection != rank->current && !rank->awaits_launcher)
        kn_reader_drain(&rank->current->requests);
    for (struct kn_view request;
         may_serve_next(rank, &reader->bytes) && kn_pmi_take(&reader->bytes, &request);) {
        rank->current = connection;
        serve_request(rank, request);
    }
    if (!rank->awaits_launcher && reader->bytes.size > KN_PMI_REQUEST_BYTES)
        refuse(rank, kn_pool_format("sent a PMI request of over %d bytes", KN_PMI_REQUEST_BYTES));
    kn_writer_flush(&connection->replies);
}

static void open_connection(struct kn_pmi_connection *connection, struct kn_rank *rank, int fd)
{
    *connection = (struct kn_pmi_connection){.rank = rank, .replies.fd = fd};
    rank->current = connection;
    kn_reader_open(&connection->requests, fd, read_requests);
}

void kn_pmi_serve(struct kn_rank *rank, int fd)
{
    open_connection(&rank->inherited, rank, fd);
}

bool kn_pmi_attach(struct kn_rank *rank, int fd)
{
    kn_pmi_drain(rank);
    if (rank->stage == KN_STAGE_INITIALIZED || rank->awaits_launcher ||
        (rank->awaits_init && rank->attached.requests.open))
        return false;
    kn_reader_close(&rank->attached.requests);
    open_connection(&rank->attached, rank, fd);
    rank->awaits_init = true;
    return true;
}

void kn_pmi_drain(struct kn_rank *rank)
{
    kn_reader_drain(&rank->inherited.requests);
    kn_reader_drain(&rank->attached.requests);
}

void kn_pmi_close(struct kn_rank *rank)
{
    kn_reader_close(&rank->inherited.requests);
    kn_reader_close(&rank->attached.requests);
}

void kn_pmi_preset(struct kn_local_world *local)
{
    struct kn_words preset = local->world.preset;
    for (size_t i = 0; i + 1 < preset.count; i += 2)
        kn_table_put(&local->store, preset.items[i], preset.items[i + 1]);
}

void kn_pmi_answer(struct kn_rank *rank, struct kn_view answer)
{
    struct kn_pmi_connection *connection = rank->current;
    rank->awaits_launcher = false;
    if (!connection || !connection->requests.open)
        return;
    kn_bytes_append(&connection->replies.bytes, answer.data, answer.size);
    read_requests(&connection->requests);
}

void kn_pmi_resume(struct kn_local_world *local)
{
    local->world.stop = KN_STOP_NOWHERE;
    for (struct kn_rank *rank = local->ranks; rank < local->ranks + local->rank_count; rank++) {
        if (rank->is_held)
            kn_pmi_answer(rank, kn_view_of_text(KN_PMI_YES));
        rank->is_held = false;
    }
}

void kn_pmi_release(struct kn_local_world *local, struct kn_view puts)
{
    struct kn_pool *previous = kn_pool_use(&local->pool);
    /* A large job has millions, so they stay in one block. */
    char *key = kn_pool_text(puts.data, puts.size), *end = key + puts.size;
    for (char *value; key < end && (value = key + strlen(key) + 1) < end;
         key = value + strlen(value) + 1)
        kn_table_put(&local->store, key, value);
    kn_pool_use(previous);
    local->in_barrier = 0;
    local->excused = local->dead_ranks;
    for (uint32_t i = 0; i < local->rank_count; i++) {
        local->ranks[i].is_in_barrier = false;
        kn_pmi_answer(&local->ranks[i], kn_view_of_text("cmd=barrier_out rc=0\n"));
    }
}
