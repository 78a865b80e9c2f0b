#include "launcher/roll_call.h"

#include "launcher/state.h"

#define TIME_TO_ANSWER (3 * KN_SECOND)

static void finish(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, roll_call.timer);
    launcher->roll_call.then(launcher);
}

void kn_roll_call_start(struct kn_launcher *launcher, void (*then)(struct kn_launcher *))
{
    struct kn_roll_call *call = &launcher->roll_call;
    call->then = then;
    call->awaited_agents = 0;
    for (uint32_t number = 0; number < launcher->agents.count; number++) {
        struct kn_agent_record *agent = kn_agents_get(launcher, number);
        agent->is_awaited = !agent->is_lost;
        call->awaited_agents += agent->is_awaited;
    }
    kn_agents_order(launcher, KN_ORDER_ROLL_CALL, 0, ++call->number, (struct kn_view){0});
    kn_timer_stop(&call->timer);
    kn_timer_start(&call->timer, TIME_TO_ANSWER, finish);
}

void kn_roll_call_on_present(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    if (report->value == launcher->roll_call.number)
        kn_roll_call_strike(launcher, kn_agents_get(launcher, report->agent));
}

void kn_roll_call_strike(struct kn_launcher *launcher, struct kn_agent_record *agent)
{
    struct kn_roll_call *call = &launcher->roll_call;
    if (!agent->is_awaited)
        return;
    agent->is_awaited = false;
    if (--call->awaited_agents == 0 && call->timer.started) {
        kn_timer_stop(&call->timer);
        kn_timer_start(&call->timer, 0, finish);
    }
}
