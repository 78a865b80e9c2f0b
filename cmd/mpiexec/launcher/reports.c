#include "launcher/reports.h"

#include <stdlib.h>

#include "common/die.h"
#include "launcher/barrier.h"
#include "launcher/losses.h"
#include "launcher/ranks.h"
#include "launcher/requests.h"
#include "launcher/worlds.h"

static void on_report(struct kn_launcher *launcher, struct kn_job_world *world,
                      const struct kn_control_message *report)
{
    switch (report->type) {
    case KN_REPORT_STARTED:
        kn_ranks_on_started(launcher, world, report);
        break;
    case KN_REPORT_PROCESSES:
        kn_debugger_on_processes(launcher, report);
        break;
    case KN_REPORT_INITIALIZED:
        kn_barrier_on_initialized(launcher, world, report->value);
        break;
    case KN_REPORT_ARRIVED:
        kn_barrier_on_arrived(launcher, world, report);
        break;
    case KN_REPORT_REQUEST:
        kn_requests_serve(launcher, world, report);
        break;
    case KN_REPORT_OUTPUT:
        kn_output_deliver(launcher, world, report);
        break;
    case KN_REPORT_WANTS_INPUT:
        kn_input_on_request(launcher, report);
        break;
    case KN_REPORT_ABORT:
        kn_ranks_on_abort(launcher, world, report);
        break;
    case KN_REPORT_FAILING:
        kn_ranks_on_failing(launcher, report);
        break;
    case KN_REPORT_STACK:
        kn_stacks_add_text(launcher, report);
        break;
    case KN_REPORT_EXITED:
        kn_ranks_on_exited(launcher, world, report);
        break;
    case KN_REPORT_LEFT:
        world->left_after = KN_MAX(world->left_after, report->value);
        kn_ending_watch_blocked_ranks(launcher);
        break;
    case KN_REPORT_CLOSED:
        kn_worlds_close_share(launcher, world, report->agent);
        break;
    case KN_REPORT_ANSWER:
        kn_queries_take_answer(launcher, report);
        break;
    case KN_REPORT_NOTE:
        if (report->body.size)
            kn_console_say(&launcher->console, kn_pool_text(report->body.data, report->body.size));
        break;
    case KN_REPORT_WAITING:
        kn_ending_allow_silence(launcher, report->value);
        break;
    case KN_REPORT_BLOCKED:
        launcher->blocked_ranks += report->value ? 1 : -1;
        kn_agents_get(launcher, report->agent)->blocked_ranks += report->value ? 1 : -1;
        kn_ranks_check_blocked(launcher);
        break;
    case KN_REPORT_SIGNALLED:
        kn_losses_on_signalled(launcher, report);
        break;
    case KN_REPORT_LEAVING:
        kn_losses_on_leaving(launcher, report);
        break;
    case KN_REPORT_PRESENT:
        kn_roll_call_on_present(launcher, report);
        break;
    default:
        kn_ending_fail(launcher, EXIT_FAILURE, kn_pool_text(report->body.data, report->body.size));
    }
}

void kn_reports_read_line(struct kn_tree *tree, uint32_t agent, struct kn_view line)
{
    struct kn_launcher *launcher = KN_CONTAINER(tree, struct kn_launcher, tree);
    struct kn_bytes *frames = &kn_agents_get(launcher, agent)->frames;
    if (kn_agents_get(launcher, agent)->why_lost)
        return;
    kn_ending_note_progress(launcher);
    kn_line_decode(line, frames);
    for (struct kn_control_message report; kn_control_message_take(frames, &report);) {
        struct kn_job_world *world = kn_worlds_find(launcher, report.world);
        if (report.agent != agent || !world || report.rank >= world->world.size)
            kn_die("the messages from %s are garbled", kn_agents_get(launcher, agent)->login.host);
        struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
        on_report(launcher, world, &report);
        kn_pool_use(previous);
        kn_pool_free(&scratch);
    }
}
