/* The report as one line of JSON, with every kind of node. */
#include "base/json.h"

#include <stdlib.h>

#include "object/front_end.h"
#include "tool/explain/census.h"
#include "transport/probe_result.h"
#include "wireup/report.h"

static void print_kinds(FILE *out, const struct kn_census *census, int first, int count,
                        const char *const *keys)
{
    struct kn_node_kind *kinds = kn_census_fold(census, first, count);
    fputc('[', out);
    for (const struct kn_node_kind *kind = kinds; kind->nodes; kind++) {
        fprintf(out, "%s{\"nodes\": %d, \"first_hosts\": [", kind > kinds ? ", " : "", kind->nodes);
        for (int i = 0; i < KN_MIN(kind->nodes, KN_SHOWN_HOSTS); i++) {
            fputs(i ? ", " : "", out);
            kn_json_print_string(out, kind->hosts[i]);
        }
        fputc(']', out);
        for (int i = 0; i < count; i++) {
            if (first < KN_FIELD_VERDICTS)
                fprintf(out, ", \"%s\": %ld", keys[i], strtol(kind->fields[i], NULL, 10));
            else
                kn_json_print_member(out, ", ", keys[i], kind->fields[i]);
        }
        fputc('}', out);
    }
    fputc(']', out);
    free(kinds);
}

static void print_launcher(FILE *out)
{
    kn_json_print_member(out, ", ", "launcher", kn_wireup_launcher_title());
    kn_json_print_member(out, ", ", "protocol", kn_wireup_protocol());
    fputs(", \"protocols_turned_down\": {", out);
    const struct kn_wireup_verdict *verdicts;
    int count = kn_wireup_verdicts(&verdicts);
    for (int i = 0; i < count && !verdicts[i].chosen; i++)
        kn_json_print_member(out, i ? ", " : "", verdicts[i].name, verdicts[i].why.text);
    fputc('}', out);
}

static void print_pairings(FILE *out, const struct kn_census *census)
{
    kn_json_print_member(out, ", ", "within_nodes", census->within_nodes);
    fputs(", \"between_nodes\": [", out);
    for (int i = 0; census->between_nodes[i].pairs; i++) {
        const struct kn_pairing *pairing = &census->between_nodes[i];
        kn_json_print_member(out, i ? ", {" : "{", "transport", pairing->transport);
        fprintf(out, ", \"pairs\": %ld, \"example\": [", pairing->pairs);
        kn_json_print_string(out, kn_census_host(census, pairing->example[0]));
        fputs(", ", out);
        kn_json_print_string(out, kn_census_host(census, pairing->example[1]));
        fputs("]}", out);
    }
    fputc(']', out);
}

void kn_census_print_json(FILE *out, const struct kn_census *census)
{
    fprintf(out, "{\"version\": \"" KOINE_VERSION "\", \"ranks\": %d, \"nodes\": %d", kn_job.size,
            kn_job.nodes);
    kn_json_print_member(out, ", ", "abi", kn_front_end.name);
    print_launcher(out);
    fputs(", \"placement\": ", out);
    print_kinds(out, census, KN_FIELD_RANKS, 3,
                (const char *[]){"ranks", "rank_cpus", "node_cpus"});
    fputs(", \"first_cpus\": [", out);
    for (int i = 0; census->cpu_lists[i]; i++) {
        fprintf(out, "%s{\"rank\": %d", i ? ", " : "", kn_job_local_peer(i));
        kn_json_print_member(out, ", ", "cpus", census->cpu_lists[i]);
        fputc('}', out);
    }
    fputc(']', out);
    print_pairings(out, census);
    fputs(", \"transports\": {", out);
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++) {
        fprintf(out, "%s\"%s\": ", place ? ", " : "", kn_transport_probe_result(place)->name);
        print_kinds(out, census, KN_FIELD_VERDICTS + place * KN_VERDICT_FIELDS, KN_VERDICT_FIELDS,
                    (const char *[]){"outcome", "library", "device", "why", "mend", "ignored"});
    }
    fputs("}}\n", out);
}
