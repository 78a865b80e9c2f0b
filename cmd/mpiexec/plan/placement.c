#include "plan/placement.h"

#include <string.h>

#include "base/compiler.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/table.h"
#include "control/pmi_request.h"

/* A distinct host of the list. */
struct machine {
    const struct kn_login *login;
    size_t slots, limit, used;
};

/* Up to `slots` ranks in a row on one machine. */
struct turn {
    struct machine *machine;
    size_t slots;
};

struct layout {
    struct machine *machines;
    size_t machine_count;
    struct turn *turns;
    size_t turn_count;
    bool knows_slots;
};

static struct layout lay_out(struct kn_hosts hosts, const struct kn_policy *policy)
{
    struct layout layout = {.machines = kn_pool_alloc(hosts.count, sizeof *layout.machines),
                            .turns = kn_pool_alloc(hosts.count, sizeof *layout.turns),
                            .knows_slots = policy->per_host || policy->is_sequential};
    struct kn_table by_name = {0};
    for (struct kn_host *host = hosts.items; host < hosts.items + hosts.count; host++) {
        const char *key = kn_word_lower(host->login.host);
        struct machine *machine = kn_table_get(&by_name, key);
        layout.knows_slots |= host->slots || machine;
        if (machine && policy->per_host)
            continue;
        if (!machine) {
            machine = &layout.machines[layout.machine_count++];
            machine->login = &host->login;
            kn_table_put(&by_name, key, machine);
        }
        size_t slots = policy->per_host        ? policy->per_host
                       : policy->is_sequential ? host->repeats + 1
                                               : KN_MAX(host->slots, 1);
        machine->slots += slots;
        machine->limit += host->max_slots ? host->max_slots : KN_MOST_RANKS;
        layout.turns[layout.turn_count++] = (struct turn){machine, slots};
    }
    return layout;
}

static size_t total_slots(const struct layout *layout)
{
    size_t total = 0;
    for (size_t i = 0; i < layout->machine_count; i++)
        total += layout->machines[i].slots;
    return total;
}

size_t kn_placement_slots(struct kn_hosts hosts, const struct kn_policy *policy)
{
    struct layout layout = lay_out(hosts, policy);
    return total_slots(&layout);
}

static void check_room(const struct layout *layout, const struct kn_policy *policy, size_t count)
{
    size_t limit = 0;
    for (size_t i = 0; i < layout->machine_count; i++)
        limit += layout->machines[i].limit;
    if (count > limit)
        kn_die("%zu ranks do not fit: max_slots allows %zu in all", count, limit);
    if (policy->no_oversubscription && layout->knows_slots && count > total_slots(layout))
        kn_die("%zu ranks do not fit in %zu slots, and oversubscription is turned off", count,
               total_slots(layout));
}

static void spread_evenly(struct layout *layout, size_t count)
{
    for (size_t i = 0; i < layout->turn_count; i++)
        layout->turns[i].machine->slots = layout->turns[i].slots =
            count / layout->turn_count + (i < count % layout->turn_count);
}

static size_t take_turn(struct machine *machine, size_t slots, const struct kn_login **places,
                        size_t room)
{
    size_t taken = KN_MIN(KN_MIN(slots, room), machine->limit - machine->used);
    machine->used += taken;
    for (size_t i = 0; i < taken; i++)
        places[i] = machine->login;
    return taken;
}

static void fill_in_order(struct layout *layout, const struct kn_login **places, size_t count)
{
    for (size_t i = 0, placed = 0; placed < count; i = (i + 1) % layout->turn_count)
        placed += take_turn(layout->turns[i].machine, layout->turns[i].slots, places + placed,
                            count - placed);
}

/* A full machine is passed over until all are full. */
static void fill_round_robin(struct layout *layout, size_t run, const struct kn_login **places,
                             size_t count)
{
    for (size_t placed = 0, pass = 1; placed < count;) {
        size_t before = placed;
        for (size_t i = 0; i < layout->machine_count; i++) {
            struct machine *machine = &layout->machines[i];
            placed += take_turn(machine, KN_MIN(run, pass * machine->slots - machine->used),
                                places + placed, count - placed);
        }
        pass += placed == before;
    }
}

const struct kn_login **kn_place(struct kn_hosts hosts, const struct kn_policy *policy,
                                 size_t count)
{
    if (count > KN_MOST_RANKS)
        kn_die("%zu ranks are more than the limit of %d", count, KN_MOST_RANKS);
    struct layout layout = lay_out(hosts, policy);
    check_room(&layout, policy, count);
    if (!layout.knows_slots)
        spread_evenly(&layout, count);
    const struct kn_login **places = kn_pool_alloc(count, sizeof *places);
    if (policy->round_robin)
        fill_round_robin(&layout, policy->round_robin, places, count);
    else
        fill_in_order(&layout, places, count);
    return places;
}

/* The shortest start of the list that gives all of it when repeated, by the prefix function. */
static uint32_t period_of(const uint32_t *nodes, uint32_t size)
{
    uint32_t *border = kn_pool_alloc(size, sizeof *border);
    for (uint32_t i = 1, length = 0; i < size; border[i++] = length) {
        while (length && nodes[i] != nodes[length])
            length = border[length - 1];
        length += nodes[i] == nodes[length];
    }
    return size - border[size - 1];
}

static uint32_t run_length(const uint32_t *nodes, uint32_t start, uint32_t size)
{
    uint32_t end = start;
    while (end < size && nodes[end] == nodes[start])
        end++;
    return end - start;
}

/* Blocks of (first node, nodes, ranks on each). */
static const char *describe_blocks(const uint32_t *nodes, uint32_t size)
{
    const char *text = "(vector";
    for (uint32_t rank = 0; rank < size;) {
        uint32_t first = nodes[rank];
        uint32_t each = run_length(nodes, rank, size);
        uint32_t count = 0;
        for (; rank < size && nodes[rank] == first + count && run_length(nodes, rank, size) == each;
             rank += each)
            count++;
        text = kn_pool_format("%s,(%u,%u,%u)", text, first, count, each);
        /* The whole reply has to fit in a client's line of the same length as a value. */
        if (strlen(text) > KN_PMI_VALUE_BYTES - 64)
            return NULL;
    }
    return kn_pool_format("%s)", text);
}

const char *kn_placement_describe(const uint32_t *agent_of_rank, uint32_t size)
{
    /* Clients expect nodes to be numbered from 0, in the order of their first ranks. */
    uint32_t last_agent = 0;
    for (uint32_t rank = 0; rank < size; rank++)
        last_agent = KN_MAX(last_agent, agent_of_rank[rank]);
    uint32_t *count_at_first_rank = kn_pool_alloc(last_agent + 1, sizeof(uint32_t));
    uint32_t *nodes = kn_pool_alloc(size, sizeof *nodes);
    for (uint32_t rank = 0, count = 0; rank < size; rank++) {
        uint32_t *known = &count_at_first_rank[agent_of_rank[rank]];
        *known = *known ? *known : ++count;
        nodes[rank] = *known - 1;
    }
    const char *whole = describe_blocks(nodes, size);
    return whole ? whole : describe_blocks(nodes, period_of(nodes, size));
}
