/* The findings that come from comparing nodes, and links. */
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "common/pool.h"
#include "doctor/chart.h"

/* No cluster's network is this slow by design: gigabit Ethernet gives 117 MB/s and about 50 µs. */
enum { LEAST_MEGABYTES = 25, MOST_MICROSECONDS = 2000 };
/* Against good links of the same transport. */
enum { BANDWIDTH_FACTOR = 4, LATENCY_FACTOR = 5, LATENCY_MARGIN = 50 };

static void compare_nodes(const char *what)
{
    enum { MOST_VALUES = 4 };
    struct kn_words values = {0}, hosts = {0};
    const struct kn_fact *commonest = NULL, *end = kn_chart.facts + kn_chart.fact_count;
    for (const struct kn_fact *fact = kn_chart.facts; fact < end; fact++)
        if (strcmp(fact->what, what) == 0 &&
            (!commonest || fact->hosts.count > commonest->hosts.count))
            commonest = fact;
    for (const struct kn_fact *fact = kn_chart.facts; fact < end; fact++) {
        if (strcmp(fact->what, what) != 0)
            continue;
        if (fact != commonest)
            kn_words_extend(&hosts, fact->hosts);
        if (values.count <= MOST_VALUES)
            kn_words_add(&values, values.count == MOST_VALUES
                                      ? "and more"
                                      : kn_pool_format("%s on %s", fact->value,
                                                       kn_hosts_in_brief(fact->hosts)));
    }
    if (hosts.count)
        kn_chart_add_finding(
            NULL, (struct kn_finding){
                      false, "nodes-differ",
                      kn_pool_format("nodes differ in %s: %s", what, kn_words_join(values, "; ")),
                      "make the nodes alike, or keep each job to one kind", hosts});
}

/* What a quarter of a transport's links reach, which one bad node of three leaves standing. */
struct standard {
    double microseconds, megabytes;
};

/* By transport. */
static struct kn_table standards;

static const struct standard *standard_of(const char *transport)
{
    struct standard *standard = kn_table_get(&standards, transport);
    if (standard)
        return standard;
    double *latencies, *bandwidths;
    size_t count = kn_chart_figures(transport, true, &latencies);
    kn_chart_figures(transport, false, &bandwidths);
    standard = kn_pool_alloc(1, sizeof *standard);
    *standard =
        (struct standard){latencies[(count - 1) / 4], bandwidths[count - 1 - (count - 1) / 4]};
    kn_table_put(&standards, transport, standard);
    return standard;
}

static const char *slowness_of(const struct kn_chart_link *link)
{
    if (!link->transport || kn_chart.nodes == 1)
        return NULL;
    const struct standard *good = standard_of(link->transport);
    const char *figures = kn_pool_format("%.1f us and %.1f MB/s over %s", link->microseconds,
                                         link->megabytes, link->transport);
    if (link->megabytes < good->megabytes / BANDWIDTH_FACTOR ||
        link->microseconds > good->microseconds * LATENCY_FACTOR + LATENCY_MARGIN)
        return kn_pool_format("%s, where others have %.1f us and %.0f MB/s", figures,
                              good->microseconds, good->megabytes);
    return link->megabytes < LEAST_MEGABYTES || link->microseconds > MOST_MICROSECONDS ? figures
                                                                                       : NULL;
}

bool kn_chart_has_slow_link(void)
{
    bool found = false;
    for (size_t i = 0; i < kn_chart.link_count && !found; i++)
        found = slowness_of(&kn_chart.links[i]);
    standards = (struct kn_table){0};
    return found;
}

static const char *failure_of(const struct kn_chart_link *link)
{
    return link->failure;
}

struct ailment {
    const char *kind, *adjective, *remedy;
    /* NULL for a link that does not have it. */
    const char *(*describe)(const struct kn_chart_link *link);
};

static void report(const struct ailment *ailment, const char *subject, const char *detail,
                   struct kn_words hosts)
{
    kn_chart_add_finding(NULL, (struct kn_finding){true, ailment->kind,
                                                   kn_pool_format("%s is %s: %s", subject,
                                                                  ailment->adjective, detail),
                                                   ailment->remedy, hosts});
}

struct score {
    size_t tried, ill;
    bool is_reported;
};

static bool is_all_ill(const struct score *score)
{
    return score->ill > 1 && score->ill == score->tried;
}

/* Blames the whole network, a node or the one link: the widest of which every link is ill. */
static void blame(const struct ailment *ailment, const struct kn_chart_link *link,
                  struct score *whole, struct score *ranks)
{
    const char *detail = ailment->describe(link);
    struct kn_words hosts = {0};
    for (int end = 0; end < 2; end++)
        kn_words_add(&hosts, kn_chart.hosts.items[link->ranks[end]]);
    const char *pair = kn_words_join(hosts, " and ");
    const char *example = kn_pool_format("between %s, %s", pair, detail);
    int end = !is_all_ill(&ranks[link->ranks[0]]);
    struct score *culprit = is_all_ill(whole) ? whole : &ranks[link->ranks[end]];
    if (!is_all_ill(culprit)) {
        report(ailment, kn_pool_format("the link between %s", pair), detail, hosts);
    } else if (!culprit->is_reported) {
        culprit->is_reported = true;
        if (culprit == whole)
            report(ailment, "every link", example, kn_chart.hosts);
        else
            report(ailment, kn_pool_format("every link of %s", hosts.items[end]), example,
                   (struct kn_words){hosts.items + end, 1});
    }
}

static void check_links(const struct ailment *ailment)
{
    struct score whole = {0}, *ranks = kn_pool_alloc(kn_chart.hosts.count, sizeof *ranks);
    const struct kn_chart_link *end = kn_chart.links + kn_chart.link_count;
    for (const struct kn_chart_link *link = kn_chart.links; link < end; link++) {
        bool is_ill = ailment->describe(link);
        struct score *scores[] = {&whole, &ranks[link->ranks[0]], &ranks[link->ranks[1]]};
        for (size_t i = 0; i < KN_LENGTH(scores); i++) {
            scores[i]->tried += is_ill || link->transport;
            scores[i]->ill += is_ill;
        }
    }
    for (const struct kn_chart_link *link = kn_chart.links; link < end; link++)
        if (ailment->describe(link))
            blame(ailment, link, &whole, ranks);
}

/* What stops jobs, then what slows them, then the rest. */
static int gravity_of(const struct kn_finding *finding)
{
    return finding->is_fault *
           (1 + kn_word_matches(finding->kind, "job-failed dead-link launcher-mismatch"));
}

static int worst_first(const void *left, const void *right)
{
    const struct kn_finding *a = left, *b = right;
    return gravity_of(b) - gravity_of(a) ?: (int)b->hosts.count - (int)a->hosts.count ?: strverscmp(a->text, b->text);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Records arrive in any order. */
static void sort_hosts(struct kn_words hosts)
{
    if (hosts.count)
        qsort(hosts.items, hosts.count, sizeof *hosts.items, by_name);
}

static int by_first_host(const void *left, const void *right)
{
    return by_name(((const struct kn_fact *)left)->hosts.items,
                   ((const struct kn_fact *)right)->hosts.items);
}

void kn_chart_diagnose(void)
{
    for (size_t i = 0; i < kn_chart.finding_count; i++)
        sort_hosts(kn_chart.findings[i].hosts);
    for (size_t i = 0; i < kn_chart.fact_count; i++)
        sort_hosts(kn_chart.facts[i].hosts);
    if (kn_chart.fact_count)
        qsort(kn_chart.facts, kn_chart.fact_count, sizeof *kn_chart.facts, by_first_host);
    for (size_t i = 0; i < kn_chart.fact_count; i++)
        compare_nodes(kn_chart.facts[i].what);
    check_links(&(struct ailment){"dead-link", "dead",
                                  "check cables, routes, MTU and firewalls; KOINE_TCP_INTERFACES "
                                  "and KOINE_TCP_PORTS choose another path",
                                  failure_of});
    check_links(&(struct ailment){
        "slow-link", "slow",
        "check the cable, the rate and error counts of the ports, and other traffic", slowness_of});
    if (kn_chart.finding_count)
        qsort(kn_chart.findings, kn_chart.finding_count, sizeof *kn_chart.findings, worst_first);
}
