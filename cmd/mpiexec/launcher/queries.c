#include "launcher/queries.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/query_mailbox.h"
#include "common/launch.h"
#include "common/pool.h"
#include "control/loop.h"
#include "control/tree.h"
#include "launcher/agents.h"
#include "launcher/console.h"

#define POLL_INTERVAL (500 * KN_MILLISECOND)
/* Enough for a thousand ranks of which some never answer. */
#define TIME_FOR_LAST_ANSWER (10 * KN_SECOND)

/* The mailbox starts with this query, so no client uses it. */
enum { LAST_QUERY = 0 };

static const struct kn_job_world *first_world;
static struct kn_query_mailbox *mailbox;
static int mailbox_fd;
static void (*after_last)(void);

static void ask(uint32_t id)
{
    kn_tree_send(&(struct kn_control_message){
        .type = KN_ORDER_QUERY, .agent = first_world->world.agent_of_rank[0], .value = id});
}

static void poll_mailbox(void)
{
    static struct kn_timer timer = {.expired = poll_mailbox};
    uint32_t id = atomic_load_explicit(&mailbox->query, memory_order_relaxed);
    if (atomic_exchange_explicit(&mailbox->taken, id, memory_order_relaxed) != id)
        ask(id);
    kn_timer_start(&timer, POLL_INTERVAL);
}

void kn_queries_init(const struct kn_job_world *world, uint64_t launch)
{
    first_world = world;
    /* A forked agent comes first, and its ranks are found below mpiexec. */
    if (kn_agents_get(0)->is_forked && !kn_agents_get(0)->is_in_local_step)
        return;
    mailbox_fd = memfd_create(KN_LAUNCH_MAILBOX, MFD_CLOEXEC);
    struct kn_query_mailbox blank = {
        .state = KN_MAILBOX_OPEN, .ranks = (int)world->world.size, .job = launch};
    if (write(mailbox_fd, &blank, sizeof blank) != sizeof blank)
        return;
    mailbox = mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, mailbox_fd, 0);
    if (mailbox != MAP_FAILED)
        poll_mailbox();
}

static void stop_waiting(void)
{
    void (*then)(void) = after_last;
    after_last = NULL;
    if (then)
        then();
}

void kn_queries_ask_last(void (*then)(void))
{
    static struct kn_timer timeout = {.expired = stop_waiting};
    after_last = then;
    if (!first_world->most_inits) {
        stop_waiting();
        return;
    }
    ask(LAST_QUERY);
    kn_timer_start(&timeout, TIME_FOR_LAST_ANSWER);
}

void kn_queries_take_answer(const struct kn_control_message *answer)
{
    struct kn_view text = answer->body;
    if (answer->value == LAST_QUERY) {
        if (text.size)
            kn_console_say(kn_pool_format("time is up. %.*s", (int)text.size - 1, text.data));
        stop_waiting();
    } else if (answer->value == atomic_load_explicit(&mailbox->query, memory_order_relaxed)) {
        mailbox->answer_offset = (uint64_t)getpagesize();
        bool is_written =
            pwrite(mailbox_fd, text.data, text.size, getpagesize()) == (ssize_t)text.size;
        mailbox->answer_bytes = is_written ? text.size : 0;
        /* Pairs with the client's acquire load. */
        atomic_store_explicit(&mailbox->answered, answer->value, memory_order_release);
    }
}
