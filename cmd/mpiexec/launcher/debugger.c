#include "launcher/debugger.h"

#include <unistd.h>

#include "launcher/state.h"
#include "plan/hosts.h"

/* After that, ranks are taken not to call MPI_Init soon, or at all. */
#define PATIENCE (5 * KN_SECOND)

void kn_debugger_prepare(struct kn_launcher *launcher, struct kn_world *world)
{
    struct kn_debugger *debugger = &launcher->debugger;
    const struct kn_options *options = &launcher->plan->options;
    debugger->table = kn_pool_alloc(world->size, sizeof *debugger->table);
    if (world->is_adopted)
        return;
    debugger->user_releases = options->stops_on_exec || options->stops_in_init;
    debugger->stop = world->stop = options->stops_on_exec ? KN_STOP_ON_EXEC
                                   : options->stops_in_init || MPIR_being_debugged
                                       ? KN_STOP_IN_INIT
                                       : KN_STOP_NOWHERE;
}

static void release(struct kn_launcher *launcher)
{
    kn_timer_stop(&launcher->debugger.patience);
    launcher->debugger.stop = KN_STOP_NOWHERE;
    kn_agents_order(launcher, KN_ORDER_RESUME, 0, 0, (struct kn_view){0});
}

static void tell_user(struct kn_launcher *launcher, const char *ranks)
{
    const struct kn_debugger *debugger = &launcher->debugger;
    for (uint32_t rank = 0; rank < debugger->known; rank++)
        kn_console_say(&launcher->console,
                       kn_pool_format("rank %u on %s is process %d", rank,
                                      debugger->table[rank].host_name, debugger->table[rank].pid));
    kn_console_say(&launcher->console,
                   kn_pool_format("%s; attach with `gdb -p PROCESS`, and release them with "
                                  "`kill -USR1 %d` on %s",
                                  ranks, getpid(), kn_host_own_name()));
}

static void publish(struct kn_launcher *launcher)
{
    struct kn_debugger *debugger = &launcher->debugger;
    if (MPIR_debug_state != MPIR_NULL)
        return;
    MPIR_proctable = debugger->table;
    MPIR_proctable_size = (int)debugger->known;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
    if (debugger->stop && !debugger->user_releases)
        release(launcher);
}

static void stop_waiting_for_init(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, debugger.patience);
    const struct kn_debugger *debugger = &launcher->debugger;
    if (kn_ending_has_begun(launcher))
        return;
    publish(launcher);
    if (debugger->user_releases)
        tell_user(launcher, kn_pool_format("%u of %u ranks are held in MPI_Init so far",
                                           debugger->waiting, debugger->known));
}

static void take_entries(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_debugger *debugger = &launcher->debugger;
    const struct kn_agent_record *agent = kn_agents_get(launcher, report->agent);
    /* A simulated host's name leads nowhere. */
    const char *host = launcher->plan->method.simulates ? kn_host_own_name() : agent->login.host;
    host = kn_pool_copy_to(NULL, host);
    char *file = NULL;
    for (struct kn_view body = report->body; body.size;) {
        const uint32_t rank = kn_view_take_number(&body), pid = kn_view_take_number(&body);
        const char *named = kn_view_take_text(&body);
        file = *named ? kn_pool_copy_to(NULL, named) : file;
        if (rank >= launcher->plan->world.size)
            continue;
        debugger->known += !debugger->table[rank].host_name;
        debugger->table[rank] = (MPIR_PROCDESC){(char *)host, file, (int)pid};
    }
}

void kn_debugger_on_processes(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_debugger *debugger = &launcher->debugger;
    const uint32_t size = launcher->plan->world.size;
    const bool was_complete = debugger->known == size;
    take_entries(launcher, report);
    debugger->waiting += report->value;
    if (debugger->known < size)
        return;
    /* Only in MPI_Init does a rank that a script has started show which process it is. */
    if (debugger->stop == KN_STOP_IN_INIT && debugger->waiting < size) {
        if (!was_complete)
            kn_timer_start(&debugger->patience, PATIENCE, stop_waiting_for_init);
        return;
    }
    kn_timer_stop(&debugger->patience);
    publish(launcher);
    if (debugger->stop == KN_STOP_IN_INIT && report->value)
        tell_user(launcher, "the ranks are held in MPI_Init");
    else if (debugger->stop == KN_STOP_ON_EXEC && !was_complete)
        tell_user(launcher, "the ranks are stopped at their first instruction");
}

void kn_debugger_on_abort(const char *why)
{
    if (!MPIR_being_debugged || MPIR_debug_state != MPIR_DEBUG_SPAWNED)
        return;
    MPIR_debug_abort_string = kn_pool_copy_to(NULL, why);
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
}

bool kn_debugger_takes_signal(struct kn_launcher *launcher, int number)
{
    if (number != SIGUSR1 || !launcher->debugger.stop || !launcher->debugger.user_releases)
        return false;
    release(launcher);
    if (launcher->debugger.known == launcher->plan->world.size)
        publish(launcher);
    return true;
}
