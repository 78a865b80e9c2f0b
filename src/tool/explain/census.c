#include "tool/explain/census.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cpu_list.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/probe_result.h"
#include "wireup/wireup.h"

/* The fields, each ending in a null byte. It takes as many cards as it needs, the last not full. */
struct sheet {
    size_t size;
    char bytes[KN_ROUND_UP(KN_MOST_TRANSPORTS * sizeof(struct kn_probe_result), KN_CARD_BYTES) +
               2 * (size_t)KN_CARD_BYTES];
};

static void add(struct sheet *sheet, const char *text)
{
    sheet->size += sprintf(sheet->bytes + sheet->size, "%.255s", text) + 1;
}

static void add_number(struct sheet *sheet, long number)
{
    sheet->size += sprintf(sheet->bytes + sheet->size, "%ld", number) + 1;
}

static struct kn_cpus own_cpus(void)
{
    struct kn_cpus cpus = {0};
    sched_getaffinity(0, sizeof cpus.set, cpus.set);
    return cpus;
}

static char *own_cpu_list(void)
{
    struct kn_cpus cpus = own_cpus();
    return kn_cpu_list(&cpus);
}

static void describe_node(struct sheet *sheet)
{
    struct utsname system;
    uname(&system);
    add(sheet, (kn_job.mpiexec_fd >= 0 ? kn_env("PMI_HOSTNAME") : NULL) ?: system.nodename);
    add_number(sheet, kn_job.local_size);
    struct kn_cpus cpus = own_cpus();
    add_number(sheet, CPU_COUNT_S(sizeof cpus.set, cpus.set));
    add_number(sheet, sysconf(_SC_NPROCESSORS_ONLN));
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++) {
        const struct kn_probe_result *verdict = kn_transport_probe_result(place);
        add(sheet, kn_outcome_name(verdict->outcome));
        add(sheet, verdict->library);
        add(sheet, verdict->device);
        add(sheet, verdict->why.text);
        add(sheet, verdict->remedy.text);
        add(sheet, verdict->ignored.text);
    }
    sheet->size += sheet->size % KN_CARD_BYTES == 0;
}

static const char *topic_at(size_t offset)
{
    static char topic[24];
    snprintf(topic, sizeof topic, "sheet%u", (unsigned)(offset / KN_CARD_BYTES));
    return topic;
}

int kn_census_publish(void)
{
    if (kn_job.rank == 0)
        return MPI_SUCCESS;
    if (kn_job.node == 0 && kn_job.local_rank < KN_SHOWN_RANKS) {
        char *list = own_cpu_list();
        int result =
            kn_wireup_publish(KN_SCOPE_RANK, "cpus", list, KN_MIN(strlen(list) + 1, KN_CARD_BYTES));
        free(list);
        return result;
    }
    struct sheet sheet = {0};
    if (kn_job.local_rank == 0)
        describe_node(&sheet);
    for (size_t at = 0; at < sheet.size; at += KN_CARD_BYTES)
        KN_TRY(kn_wireup_publish(KN_SCOPE_NODE, topic_at(at), sheet.bytes + at,
                                 KN_MIN(sheet.size - at, KN_CARD_BYTES)));
    return MPI_SUCCESS;
}

static bool fetch_sheet(int node, struct sheet *sheet)
{
    for (size_t bytes = KN_CARD_BYTES; bytes == KN_CARD_BYTES; sheet->size += bytes)
        if (sheet->size + KN_CARD_BYTES >= sizeof sheet->bytes ||
            kn_wireup_fetch(KN_SCOPE_NODE, node, topic_at(sheet->size), sheet->bytes + sheet->size,
                            &bytes) != MPI_SUCCESS)
            return false;
    return true;
}

static bool read_node(int node, char **fields)
{
    struct sheet sheet = {0};
    if (node == 0)
        describe_node(&sheet);
    else if (!fetch_sheet(node, &sheet))
        return false;
    char *text = memcpy(kn_allocate(sheet.size + KN_NODE_FIELDS, 1), sheet.bytes, sheet.size);
    for (int i = 0; i < KN_NODE_FIELDS; i++, text += strlen(text) + 1)
        fields[i] = text;
    return true;
}

static void read_cpu_lists(struct kn_census *census)
{
    census->cpu_lists[0] = own_cpu_list();
    for (int i = 1; i < KN_MIN(KN_SHOWN_RANKS, kn_job.local_size); i++) {
        char card[KN_CARD_BYTES + 1] = "";
        if (kn_wireup_fetch(KN_SCOPE_RANK, kn_job_local_peer(i), "cpus", card, &(size_t){0}) !=
            MPI_SUCCESS)
            return;
        census->cpu_lists[i] = kn_copy_string(card);
    }
}

static const char *transport_between(int rank, int other)
{
    return kn_transport_between(rank, other) ?: "none";
}

static void pair_nodes(struct kn_census *census)
{
    int *firsts = kn_allocate(kn_job.nodes, sizeof *firsts);
    for (int node = 0; node < kn_job.nodes; node++) {
        firsts[node] = kn_job_first_rank_of(node);
        for (int other = 0; other < node; other++) {
            const char *transport = transport_between(firsts[other], firsts[node]);
            struct kn_pairing *pairing = census->between_nodes;
            while (pairing->pairs && strcmp(pairing->transport, transport) != 0)
                pairing++;
            if (!pairing->pairs++)
                *pairing = (struct kn_pairing){transport, 1, {other, node}};
        }
    }
    free(firsts);
    for (int rank = 0; rank < kn_job.size && !census->within_nodes; rank++)
        if (kn_job_local_rank_of(rank) > 0)
            census->within_nodes =
                transport_between(kn_job_first_rank_of(kn_job_node_of(rank)), rank);
}

void kn_census_take(struct kn_census *census)
{
    *census = (struct kn_census){.fields = kn_allocate(kn_job.nodes, sizeof *census->fields)};
    for (int node = 0; node < kn_job.nodes; node++)
        census->silent_nodes += !read_node(node, census->fields[node]);
    read_cpu_lists(census);
    kn_forget_fault();
    pair_nodes(census);
}

void kn_census_free(struct kn_census *census)
{
    for (int node = 0; node < kn_job.nodes; node++)
        free(census->fields[node][0]);
    free(census->fields);
    for (char **list = census->cpu_lists; *list; list++)
        free(*list);
}

const char *kn_census_host(const struct kn_census *census, int node)
{
    return census->fields[node][KN_FIELD_HOST] ?: "?";
}

static bool are_alike(char *const *one, char *const *other, int count)
{
    while (count && strcmp(one[count - 1], other[count - 1]) == 0)
        count--;
    return !count;
}

/* The fields lie in the order of the nodes. */
static int larger_first(const void *left, const void *right)
{
    const struct kn_node_kind *a = left, *b = right;
    return b->nodes - a->nodes ?: (a->fields > b->fields) - (a->fields < b->fields);
}

struct kn_node_kind *kn_census_fold(const struct kn_census *census, int first, int count)
{
    struct kn_node_kind *kinds = kn_allocate(kn_job.nodes + 1, sizeof *kinds);
    size_t total = 0;
    for (int node = 0; node < kn_job.nodes; node++) {
        char *const *fields = census->fields[node] + first;
        if (!*fields)
            continue;
        struct kn_node_kind *kind = kinds;
        while (kind->nodes && !are_alike(kind->fields, fields, count))
            kind++;
        if (!kind->nodes)
            kinds[total++].fields = fields;
        if (kind->nodes < KN_SHOWN_HOSTS)
            kind->hosts[kind->nodes] = kn_census_host(census, node);
        kind->nodes++;
    }
    qsort(kinds, total, sizeof *kinds, larger_first);
    return kinds;
}
