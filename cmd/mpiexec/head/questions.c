#include "head/questions.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/query_mailbox.h"
#include "common/launch.h"
#include "common/pool.h"
#include "head/agents.h"
#include "head/console.h"
#include "link/loop.h"
#include "link/tree.h"

#define TIME_BETWEEN_LOOKS (500 * KN_MILLISECOND)
/* Enough for a thousand ranks of which some never answer. */
#define TIME_FOR_LAST_ANSWER (10 * KN_SECOND)

/* The desk starts with this question, so no asker uses it. */
enum { LAST_QUESTION = 0 };

static const struct kn_job_world *first_world;
static struct kn_query_mailbox *desk;
static int desk_fd;
static void (*after_last)(void);

static void ask(uint32_t question)
{
    kn_tree_send(&(struct kn_message){
        .type = KN_ORDER_ASK, .agent = first_world->world.agent_of_rank[0], .value = question});
}

static void look_at_desk(void)
{
    static struct kn_timer timer = {.expired = look_at_desk};
    uint32_t question = atomic_load_explicit(&desk->query, memory_order_relaxed);
    if (atomic_exchange_explicit(&desk->taken, question, memory_order_relaxed) != question)
        ask(question);
    kn_timer_start(&timer, TIME_BETWEEN_LOOKS);
}

void kn_questions_init(const struct kn_job_world *world, uint64_t launch)
{
    first_world = world;
    /* A forked agent comes first, and its ranks are found below mpiexec. */
    if (kn_agents_get(0)->is_forked && !kn_agents_get(0)->is_in_local_step)
        return;
    desk_fd = memfd_create(KN_LAUNCH_MAILBOX, MFD_CLOEXEC);
    struct kn_query_mailbox blank = {
        .state = KN_MAILBOX_OPEN, .ranks = (int)world->world.size, .job = launch};
    if (write(desk_fd, &blank, sizeof blank) != sizeof blank)
        return;
    desk = mmap(NULL, sizeof *desk, PROT_READ | PROT_WRITE, MAP_SHARED, desk_fd, 0);
    if (desk != MAP_FAILED)
        look_at_desk();
}

static void stop_waiting(void)
{
    void (*then)(void) = after_last;
    after_last = NULL;
    if (then)
        then();
}

void kn_questions_ask_last(void (*then)(void))
{
    static struct kn_timer patience = {.expired = stop_waiting};
    after_last = then;
    if (!first_world->most_joins) {
        stop_waiting();
        return;
    }
    ask(LAST_QUESTION);
    kn_timer_start(&patience, TIME_FOR_LAST_ANSWER);
}

void kn_questions_take_answer(const struct kn_message *answer)
{
    struct kn_span text = answer->body;
    if (answer->value == LAST_QUESTION) {
        if (text.size)
            kn_console_say(kn_pool_format("time is up. %.*s", (int)text.size - 1, text.data));
        stop_waiting();
    } else if (answer->value == atomic_load_explicit(&desk->query, memory_order_relaxed)) {
        desk->answer_offset = (uint64_t)getpagesize();
        bool is_written =
            pwrite(desk_fd, text.data, text.size, getpagesize()) == (ssize_t)text.size;
        desk->answer_bytes = is_written ? text.size : 0;
        /* Pairs with the asker's acquire load. */
        atomic_store_explicit(&desk->answered, answer->value, memory_order_release);
    }
}
