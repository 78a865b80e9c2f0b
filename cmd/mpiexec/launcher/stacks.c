#include "launcher/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "base/rank_list.h"
#include "control/pmi_request.h"
#include "launcher/state.h"

/* Longer than the ranks of a job that is ending have between SIGTERM and SIGKILL. */
#define MERGING_TIME (3 * KN_SECOND)

static struct kn_stack *find(struct kn_stacks *stacks, uint32_t world, const char *number)
{
    for (struct kn_stack *stack = stacks->list; stack < stacks->list + stacks->count; stack++)
        if (stack->world == world && strcmp(stack->number, number) == 0)
            return stack;
    return NULL;
}

void kn_stacks_add_rank(struct kn_launcher *launcher, const struct kn_control_message *report,
                        const char *number)
{
    struct kn_stacks *stacks = &launcher->stacks;
    struct kn_pool *previous = kn_pool_use(&stacks->pool);
    struct kn_stack *stack = find(stacks, report->world, number);
    if (!stack && stacks->count < KN_MOST_STACKS) {
        stack = &stacks->list[stacks->count++];
        *stack = (struct kn_stack){.number = kn_pool_copy(number), .world = report->world};
    }
    if (stack)
        KN_APPEND(stack->ranks, stack->rank_count) = report->rank;
    else
        stacks->other_ranks++;
    kn_pool_use(previous);
}

static void print_meanwhile(struct kn_timer *timer)
{
    kn_stacks_print(KN_CONTAINER(timer, struct kn_launcher, stacks.timer));
}

void kn_stacks_add_text(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_stacks *stacks = &launcher->stacks;
    struct kn_words fields = kn_pmi_parse(report->body);
    struct kn_stack *stack = find(stacks, report->world, kn_pmi_field(fields, "stack"));
    if (stack && !stack->text)
        stack->text = kn_pool_copy_to(&stacks->pool, kn_pmi_field(fields, "text"));
    kn_timer_start(&stacks->timer, MERGING_TIME, print_meanwhile);
}

bool kn_stacks_is_first_awaited(const struct kn_stacks *stacks)
{
    return stacks->count && !stacks->list->text;
}

static int compare_ranks(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void print(struct kn_console *console, const char *text)
{
    const char *start = console->is_in_line[STDERR_FILENO] ? "\n" : "";
    kn_console_write(console, STDERR_FILENO,
                     kn_view_of_text(kn_pool_format("%skoine: %s", start, text)));
}

void kn_stacks_print(struct kn_launcher *launcher)
{
    struct kn_stacks *stacks = &launcher->stacks;
    size_t kept = 0;
    for (struct kn_stack *stack = stacks->list; stack < stacks->list + stacks->count; stack++) {
        if (!stack->text) {
            stacks->list[kept++] = *stack;
            continue;
        }
        struct kn_rank_list ranks = {0};
        qsort(stack->ranks, stack->rank_count, sizeof *stack->ranks, compare_ranks);
        for (size_t i = 0; i < stack->rank_count; i++)
            kn_rank_list_add(&ranks, (int)stack->ranks[i], (int)stack->ranks[i]);
        print(&launcher->console, kn_pool_format("%s%s %s", stack->world ? "spawned " : "",
                                                 kn_rank_list_text(&ranks), stack->text));
    }
    if (stacks->other_ranks)
        print(&launcher->console,
              kn_pool_format("%zu more rank%s failed in other places\n", stacks->other_ranks,
                             stacks->other_ranks == 1 ? "" : "s"));
    stacks->count = kept;
    stacks->other_ranks = 0;
    kn_timer_stop(&stacks->timer);
    if (!kept)
        kn_pool_free(&stacks->pool);
}
