#include "plan/placement_flags.h"

#include <string.h>

#include "common/die.h"
#include "common/number.h"
#include "plan/compound_flags.h"

static void set_gpus_of_kind(const struct kn_flag_use *use, enum kn_gpu_binding_kind kind)
{
    struct kn_binding *binding = &use->options->binding;
    if (strcasecmp(use->value, "auto") == 0) {
        if (binding->gpu_kind == kind)
            binding->gpu_kind = KN_GPUS_ALL;
        return;
    }
    if (!kn_number_parse(use->value, &binding->gpus))
        kn_die("%s needs a number of GPUs, or auto, not \"%s\"", use->name, use->value);
    binding->gpu_kind = kind;
}

static void set_gpus(const struct kn_flag_use *use)
{
    set_gpus_of_kind(use, KN_GPUS_DEVICES);
}

static void set_gpu_tiles(const struct kn_flag_use *use)
{
    set_gpus_of_kind(use, KN_GPUS_TILES);
}

const struct kn_flag kn_placement_flags[] = {
    KN_HEADING("Hosts, for the program that follows"),
    {"H host hosts hostlist machines machinelist", "HOSTS", kn_flag_add_text,
     KN_AT(next.host_lists), "run on these hosts, such as n1:4,n[2-5]:8"},
    {"f hostfile machinefile machine", "FILE", kn_flag_set_text, KN_AT(next.host_file),
     "read the hosts from a file"},

    KN_HEADING("Placement"),
    {"N ppn npernode perhost", "N", kn_flag_set_count, KN_AT(policy.per_host),
     "place N ranks on each host"},
    {"pernode", NULL, kn_flag_set_count, KN_AT(policy.per_host), "place one rank on each host"},
    {"npersocket npersock", "N", kn_flag_per_package, 0, "place N ranks on each package"},
    {"ppr", "N:OBJECT", kn_flag_per_object, 0, "place N ranks on each such object"},
    {"map-by", "HOW", kn_flag_map_by, 0,
     "deal ranks out by: slot, node, package, numa, l3cache, core, hwthread"},
    {"rank-by", "HOW", kn_flag_rank_by, 0, "number the ranks by: slot, node"},
    {"bynode rr loadbalance", NULL, kn_flag_turn_on, KN_AT(policy.round_robin),
     "the same as -map-by node"},
    {"bysocket", NULL, kn_flag_by_package, 0, "the same as -map-by package"},
    {"rankfile rf", "FILE", kn_flag_set_text, KN_AT(rank_file), "give each rank a host and cores"},
    {"default-hostfile", "FILE", kn_flag_set_text, KN_AT(default_host_file),
     "read the hosts from a file if nothing else names any"},
    {"nolocal skip-launch-node", NULL, kn_flag_turn_on, KN_AT(avoid_this_host),
     "start no rank on this host"},
    {"nooversubscribe", NULL, kn_flag_turn_on, KN_AT(policy.no_oversubscription),
     "refuse more ranks than slots"},
    {"oversubscribe", NULL, kn_flag_turn_off, KN_AT(policy.no_oversubscription),
     "allow more ranks than slots, which is the default"},
    {"dry-run do-not-launch", NULL, kn_flag_turn_on, KN_AT(is_dry_run),
     "print the placement and start nothing"},

    KN_HEADING("Binding"),
    {"bind-to binding", "OBJECT", kn_flag_bind_to, 0,
     "bind each rank to: none, hwthread, core, l3cache, numa, package"},
    {"bind-to-core bind-to-socket bind-to-none", NULL, kn_flag_bind_to, 0,
     "the same as -bind-to core, socket and none"},
    {"cpus-per-proc cpus-per-rank", "N", kn_flag_cores_per_rank, 0, "bind each rank to N cores"},
    {"cpu-set cpu-list", "LIST", kn_flag_cpu_set, 0, "use only these cores, such as 0-3,8"},
    {"use-hwthread-cpus", NULL, kn_flag_turn_on, KN_AT(binding.threads_as_cores),
     "count hardware threads as cores"},
    {"gpus-per-proc g", "N", set_gpus, 0,
     "give each rank N GPUs near its CPUs; auto leaves it all of them"},
    {"gpu-subdevs-per-proc", "N", set_gpu_tiles, 0, "the same, counting the tiles of Intel's GPUs"},
    {"report-bindings display-map display-devel-map", NULL, kn_flag_turn_on, KN_AT(binding.report),
     "say where each rank runs"},
    {"display", "WHAT", kn_flag_turn_on, KN_AT(binding.report), "the same as -report-bindings"},

    KN_HEADING("Placement flags that have no effect"),
    {"byslot bycore hetero-nodes", NULL, kn_flag_ignore, 0, NULL},
    {"max-vm-size arch soft", "VALUE", kn_flag_ignore, 0, NULL},
    {"hybrid-hosts", NULL, kn_flag_warn_ignored, 0, NULL},
    {"rankmap order-nodes membind", "VALUE", kn_flag_warn_ignored, 0, NULL},
    {0},
};

const struct kn_flag kn_placement_parameters[] = {
    {"orte_default_hostfile prte_default_hostfile", "", kn_flag_set_text, KN_AT(default_host_file),
     NULL},
    {"hwloc_base_binding_policy hwloc_default_binding_policy", "", kn_flag_bind_to, 0, NULL},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy", "", kn_flag_map_by, 0, NULL},
    {0},
};

const struct kn_flag kn_placement_variables[] = {
    {"HYDRA_HOST_FILE", "", kn_flag_set_text, KN_AT(default_host_file), NULL},
    {"HYDRA_BINDING", "", kn_flag_bind_to, 0, NULL},
    {0},
};
