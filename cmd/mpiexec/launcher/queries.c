#include "launcher/queries.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/query_mailbox.h"
#include "common/launch.h"
#include "launcher/state.h"

#define POLL_INTERVAL (500 * KN_MILLISECOND)
/* Enough for a thousand ranks of which some never answer. */
#define TIME_FOR_LAST_ANSWER (10 * KN_SECOND)

/* The mailbox starts with this query, so no client uses it, with whatever flags. */
enum { LAST_QUERY = 0 };

/* That of the first rank that still runs, in the oldest world that has one. */
static uint32_t agent_to_ask(const struct kn_launcher *launcher)
{
    uint32_t agent = 0;
    for (const struct kn_job_world *world = launcher->newest_world; world; world = world->older) {
        const bool *running = memchr(world->has_ended, false, world->world.size);
        if (running)
            agent = world->world.agent_of_rank[running - world->has_ended];
    }
    return agent;
}

static void ask(struct kn_launcher *launcher, uint32_t id)
{
    kn_tree_send(&launcher->tree, &(struct kn_control_message){.type = KN_ORDER_QUERY,
                                                               .agent = agent_to_ask(launcher),
                                                               .value = id});
}

static void poll_mailbox(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, queries.poll_timer);
    struct kn_queries *queries = &launcher->queries;
    uint32_t id = atomic_load_explicit(&queries->mailbox->query, memory_order_relaxed);
    if (atomic_exchange_explicit(&queries->mailbox->taken, id, memory_order_relaxed) != id)
        ask(launcher, id);
    kn_timer_start(timer, POLL_INTERVAL, poll_mailbox);
}

void kn_queries_init(struct kn_launcher *launcher, const struct kn_job_world *world)
{
    struct kn_queries *queries = &launcher->queries;
    queries->first_world = world;
    /* Forked agents come first, and their ranks are found below mpiexec. With fault tolerance,
     * those of the last agent may be all that is left. */
    const struct kn_agent_record *agent =
        kn_agents_get(launcher, kn_launcher_is_tolerant(launcher) ? launcher->agents.count - 1 : 0);
    if (agent->is_forked && !agent->is_in_local_step)
        return;
    queries->mailbox_fd = memfd_create(KN_LAUNCH_MAILBOX, MFD_CLOEXEC);
    struct kn_query_mailbox blank = {
        .state = KN_MAILBOX_OPEN, .ranks = (int)world->world.size, .job = launcher->id};
    if (write(queries->mailbox_fd, &blank, sizeof blank) != sizeof blank)
        return;
    queries->mailbox = mmap(NULL, sizeof *queries->mailbox, PROT_READ | PROT_WRITE, MAP_SHARED,
                            queries->mailbox_fd, 0);
    if (queries->mailbox != MAP_FAILED)
        poll_mailbox(&queries->poll_timer);
}

static void stop_waiting(struct kn_launcher *launcher)
{
    struct kn_queries *queries = &launcher->queries;
    void (*then)(struct kn_launcher *) = queries->after_last;
    queries->after_last = NULL;
    if (then)
        then(launcher);
}

static void on_no_answer(struct kn_timer *timer)
{
    stop_waiting(KN_CONTAINER(timer, struct kn_launcher, queries.answer_timer));
}

void kn_queries_ask_last(struct kn_launcher *launcher, void (*then)(struct kn_launcher *))
{
    struct kn_queries *queries = &launcher->queries;
    queries->after_last = then;
    if (!queries->first_world->most_inits) {
        stop_waiting(launcher);
        return;
    }
    ask(launcher, LAST_QUERY | (launcher->plan->options.ending.shows_stacks ? KN_QUERY_STACKS : 0));
    kn_timer_start(&queries->answer_timer, TIME_FOR_LAST_ANSWER, on_no_answer);
}

void kn_queries_take_answer(struct kn_launcher *launcher, const struct kn_control_message *answer)
{
    struct kn_queries *queries = &launcher->queries;
    struct kn_view text = answer->body;
    if ((answer->value & ~KN_QUERY_FLAGS) == LAST_QUERY) {
        if (text.size)
            kn_console_say(&launcher->console,
                           kn_pool_format("time is up. %.*s", (int)text.size - 1, text.data));
        stop_waiting(launcher);
    } else if (answer->value ==
               atomic_load_explicit(&queries->mailbox->query, memory_order_relaxed)) {
        queries->mailbox->answer_offset = (uint64_t)getpagesize();
        bool is_written =
            pwrite(queries->mailbox_fd, text.data, text.size, getpagesize()) == (ssize_t)text.size;
        queries->mailbox->answer_bytes = is_written ? text.size : 0;
        /* Pairs with the client's acquire load. */
        atomic_store_explicit(&queries->mailbox->answered, answer->value, memory_order_release);
    }
}
