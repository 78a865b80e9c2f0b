#include "plan/placement_flags.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/compiler.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/compound_flags.h"

#define AT(field) KN_AT(placement.field)

/* A flag that takes no value, or a parameter that is true. */
static bool is_on(const struct kn_flag_use *use)
{
    return !use->value || kn_flag_is_true(use);
}

static void stand_for(const struct kn_flag_use *use, void (*apply)(const struct kn_flag_use *),
                      const char *value)
{
    struct kn_flag_use other = *use;
    other.value = value;
    apply(&other);
}

/* For a name such as bynode or hwloc_base_bind_to_core, which ends with the other flag's value. */
static const char *object_in_name(const struct kn_flag_use *use)
{
    static const char *const objects[] = {"slot", "core", "socket", "none"};
    for (size_t i = 0; i < KN_LENGTH(objects); i++)
        if (kn_flag_word_is(use->own_name, kn_pool_format("*%s", objects[i])))
            return objects[i];
    return "node";
}

static void map_by_name(const struct kn_flag_use *use)
{
    if (is_on(use))
        stand_for(use, kn_flag_map_by, object_in_name(use));
}

static void bind_by_name(const struct kn_flag_use *use)
{
    if (is_on(use))
        stand_for(use, kn_flag_bind_to, object_in_name(use));
}

static void choose_mapper(const struct kn_flag_use *use)
{
    if (kn_flag_word_is(use->value, "seq"))
        kn_flag_map_by(use);
    else if (kn_flag_word_is(use->value, "mindist resilient"))
        kn_die("%s %s is not supported", use->name, use->value);
}

static void set_host_file(const struct kn_flag_use *use)
{
    kn_flag_set_text(use);
    /* Intel's launcher follows a machine file to the letter. */
    use->options->placement.overrides_per_host |= kn_flag_word_is(use->own_name, "machine*");
}

static void set_default(const struct kn_flag_use *use)
{
    *(const char **)use->field = strcmp(use->value, "none") ? use->value : NULL;
}

static void set_default_slots(const struct kn_flag_use *use)
{
    use->options->placement.default_slots =
        kn_flag_word_is(use->value, "none") ? (struct kn_per_object){0} : kn_flag_slots(use);
}

static void limit_hosts(const struct kn_flag_use *use)
{
    use->options->placement.most_hosts =
        strcmp(use->value, "-1") ? kn_flag_number(use, use->value, 1) : 0;
}

static void order_hosts(const struct kn_flag_use *use)
{
    if (!kn_flag_word_is(use->value, "ascending up descending down"))
        kn_die("%s takes ascending or descending, not \"%s\"", use->name, use->value);
    use->options->placement.host_order = kn_flag_word_is(use->value, "d*") ? -1 : 1;
}

static void check_architecture(const struct kn_flag_use *use)
{
    struct utsname system;
    uname(&system);
    if (strcasecmp(use->value, system.machine) != 0)
        kn_die("%s %s is not supported: hosts are taken to be %s, as this one is; name others by "
               "-host",
               use->name, use->value, system.machine);
}

/* A parameter's count may be 0, which is as if it were not set. */
static uint32_t count_of(const struct kn_flag_use *use)
{
    return use->value
               ? kn_flag_number(use, use->value, kn_flag_word_is(use->own_name, "*rmaps_*") ? 0 : 1)
               : 1;
}

static void place_per(const struct kn_flag_use *use, enum kn_level level)
{
    struct kn_placement_options *placement = &use->options->placement;
    if (!count_of(use))
        return;
    placement->ranks = (struct kn_per_object){count_of(use), level};
    placement->map.gives_counts = false;
    if (use->source != KN_FROM_DEFAULTS) {
        placement->overrides_per_host = true;
        placement->overrides_pinning |= level < KN_LEVEL_MACHINE;
    }
}

static void place_per_host(const struct kn_flag_use *use)
{
    place_per(use, KN_LEVEL_MACHINE);
}

static void place_one_per_host(const struct kn_flag_use *use)
{
    if (is_on(use))
        stand_for(use, place_per_host, "1");
}

static void place_per_package(const struct kn_flag_use *use)
{
    place_per(use, KN_LEVEL_PACKAGE);
}

static void place_per_object(const struct kn_flag_use *use)
{
    stand_for(use, kn_flag_map_by, kn_pool_format("ppr:%s", use->value));
}

static void allow_oversubscription(const struct kn_flag_use *use)
{
    if (is_on(use))
        kn_flag_turn_off(use);
}

static void set_cores_per_rank(const struct kn_flag_use *use)
{
    struct kn_placement_options *placement = &use->options->placement;
    kn_flag_cores_per_rank(use, &placement->cores_per_rank, count_of(use));
    placement->map.cores_per_rank = 0;
    placement->overrides_pinning |= count_of(use) && use->source != KN_FROM_DEFAULTS;
}

static void set_cores(const struct kn_flag_use *use)
{
    struct kn_placement_options *placement = &use->options->placement;
    placement->cores = kn_flag_cores(use, use->value);
    placement->map.cores = NULL;
    placement->overrides_pinning |= use->source != KN_FROM_DEFAULTS;
}

static void refuse_unless_none(const struct kn_flag_use *use)
{
    if (!kn_flag_word_is(use->value, "none"))
        kn_flag_refuse(use);
}

/* These depend on each other, and a flag may make them moot, so they are read last. */
static void keep_pinning(const struct kn_flag_use *use)
{
    kn_words_add(use->field, kn_pool_format("%s=%s", use->own_name, use->value));
}

static void report_unless_zero(const struct kn_flag_use *use)
{
    use->options->binding.report |= strcmp(use->value, "0") != 0;
}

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
    {"H host hosts hostlist machines machinelist hosts-group", "HOSTS", kn_flag_add_text,
     KN_AT(next.host_lists), "run on these hosts, such as n1:4,n[2-5]:8"},
    {"f hostfile machinefile machine", "FILE", set_host_file, KN_AT(next.host_file),
     "read the hosts from a file"},
    {"soft", "COUNTS", kn_flag_set_text, KN_AT(next.soft_counts),
     "start the most ranks, up to -n, that a list such as 2:8:2,16 allows"},
    {"arch", "NAME", check_architecture, 0, "refuse to run unless this machine is of that kind"},

    KN_HEADING("Hosts, for all programs"),
    {"default-hostfile", "FILE", set_default, AT(default_host_file),
     "read the hosts from a file if nothing else names any"},
    {"nolocal skip-launch-node", NULL, kn_flag_turn_on, AT(avoids_this_host),
     "start no rank on this host"},
    {"order-nodes", "HOW", order_hosts, 0, "sort the hosts by their slots: ascending, descending"},
    {"max-vm-size", "N", limit_hosts, 0, "use only the first N hosts"},

    KN_HEADING("Placement"),
    {"N ppn npernode perhost grr", "N", place_per_host, 0, "place N ranks on each host"},
    {"pernode", NULL, place_one_per_host, 0, "place one rank on each host"},
    {"npersocket npersock", "N", place_per_package, 0, "place N ranks on each package"},
    {"ppr", "N:OBJECT", place_per_object, 0, "place N ranks on each such object"},
    {"map-by", "HOW", kn_flag_map_by, 0,
     "deal ranks out by: slot, node, seq, package, numa, l3cache, core, hwthread"},
    {"rank-by", "HOW", kn_flag_rank_by, 0,
     "number the ranks by: slot, node, fill, span, package, numa, core"},
    {"bynode rr loadbalance", NULL, map_by_name, 0, "the same as -map-by node"},
    {"byslot bycore bysocket", NULL, map_by_name, 0, "the same as -map-by slot, core and socket"},
    {"rankfile rf", "FILE", kn_flag_set_text, AT(rank_file), "give each rank a host and cores"},
    {"rankmap", "LIST", kn_flag_set_text, AT(rank_map),
     "give each rank a host by its place in the list, such as 1,0,0,1"},
    {"nooversubscribe", NULL, kn_flag_turn_on, KN_AT(policy.no_oversubscription),
     "refuse more ranks than slots"},
    {"oversubscribe", NULL, allow_oversubscription, KN_AT(policy.no_oversubscription),
     "allow more ranks than slots, which is the default"},
    {"dry-run do-not-launch", NULL, kn_flag_turn_on, KN_AT(is_dry_run),
     "print the placement and start nothing"},

    KN_HEADING("Binding"),
    {"bind-to binding", "OBJECT", kn_flag_bind_to, 0,
     "bind each rank to: none, hwthread, core, l3cache, numa, package"},
    {"bind-to-core bind-to-socket bind-to-none", NULL, bind_by_name, 0,
     "the same as -bind-to core, socket and none"},
    {"cpus-per-proc cpus-per-rank", "N", set_cores_per_rank, 0, "bind each rank to N cores"},
    {"cpu-set cpu-list", "LIST", set_cores, 0, "use only these cores, such as 0-3,8"},
    {"use-hwthread-cpus", NULL, kn_flag_turn_on, AT(threads_as_cores),
     "count hardware threads as cores in slots and lists"},
    {"membind", "POLICY", kn_flag_bind_memory, 0,
     "take memory as firsttouch, bind:NODES or interleave:NODES says"},
    {"gpus-per-proc g", "N", set_gpus, 0,
     "give each rank N GPUs near its CPUs; auto leaves it all of them"},
    {"gpu-subdevs-per-proc", "N", set_gpu_tiles, 0, "the same, counting the tiles of Intel's GPUs"},
    {"report-bindings display-map display-devel-map", NULL, kn_flag_turn_on, KN_AT(binding.report),
     "say where each rank runs"},
    {"display", "WHAT", kn_flag_turn_on, KN_AT(binding.report), "the same as -report-bindings"},
    {"hetero-nodes", NULL, kn_flag_ignore, 0, "not needed: each host reads its own topology"},
    {"hybrid-hosts", NULL, kn_flag_warn_ignored, 0,
     "ignored with a warning: Koine must be at one path on all hosts"},
    {0},
};

const struct kn_flag kn_placement_parameters[] = {
    {"orte_default_hostfile prte_default_hostfile", "", set_default, AT(default_host_file), NULL},
    {"orte_default_dash_host prte_default_dash_host", "", set_default, AT(default_hosts), NULL},
    {"orte_set_default_slots prte_set_default_slots", "", set_default_slots, 0, NULL},
    {"orte_max_vm_size prte_max_vm_size", "", limit_hosts, 0, NULL},
    {"rmaps_base_no_schedule_local", "", kn_flag_set_switch, AT(avoids_this_host), NULL},

    {"rmaps_base_mapping_policy rmaps_base_schedule_policy rmaps_default_mapping_policy mapby "
     "map_by",
     "", kn_flag_map_by, 0, NULL},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy rankby rank_by", "", kn_flag_rank_by,
     0, NULL},
    {"rmaps_base_bynode rmaps_base_byslot rmaps_base_bycore", "", map_by_name, 0, NULL},
    {"rmaps", "", choose_mapper, 0, NULL},
    {"rmaps_base_n_pernode rmaps_ppr_n_pernode", "", place_per_host, 0, NULL},
    {"rmaps_base_pernode rmaps_ppr_pernode", "", place_one_per_host, 0, NULL},
    {"rmaps_base_n_persocket rmaps_ppr_n_persocket", "", place_per_package, 0, NULL},
    {"rmaps_base_pattern rmaps_ppr_pattern", "", place_per_object, 0, NULL},
    {"rmaps_rank_file_path orte_rankfile", "", kn_flag_set_text, AT(rank_file), NULL},
    {"rmaps_rank_file_physical", "", kn_flag_set_switch, AT(has_physical_slots), NULL},
    {"rmaps_base_no_oversubscribe", "", kn_flag_set_switch, KN_AT(policy.no_oversubscription),
     NULL},
    {"rmaps_base_oversubscribe", "", allow_oversubscription, KN_AT(policy.no_oversubscription),
     NULL},
    {"rmaps_base_inherit rmaps_default_inherit prte_set_default_slots_override", "",
     kn_flag_refuse_if_true, 0, NULL},
    {"rmaps_dist_device rmaps_resilient_fault_grp_file", "", kn_flag_refuse, 0, NULL},

    {"hwloc_base_binding_policy hwloc_default_binding_policy bindto bind_to", "", kn_flag_bind_to,
     0, NULL},
    {"hwloc_base_bind_to_core hwloc_base_bind_to_socket", "", bind_by_name, 0, NULL},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "", set_cores_per_rank, 0, NULL},
    {"hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list hwloc_default_cpu_list", "",
     set_cores, 0, NULL},
    {"hwloc_base_use_hwthreads_as_cpus", "", kn_flag_set_switch, AT(threads_as_cores), NULL},
    {"hwloc_base_mem_alloc_policy hwloc_default_mem_alloc_policy", "", refuse_unless_none, 0, NULL},
    {"hwloc_base_report_bindings rmaps_base_display_map rmaps_base_display_devel_map", "",
     kn_flag_set_switch, KN_AT(binding.report), NULL},
    {0},
};

const struct kn_flag kn_placement_variables[] = {
    {"HYDRA_HOST_FILE", "", set_default, AT(default_host_file), NULL},
    {"HYDRA_BINDING", "", kn_flag_bind_to, 0, NULL},
    {"HYDRA_MAPPING", "", kn_flag_map_by, 0, NULL},
    {"HYDRA_MEMBIND", "", kn_flag_bind_memory, 0, NULL},
    {"I_MPI_HYDRA_HOST_FILE", "", kn_flag_set_text, AT(intel_host_file), NULL},
    {"I_MPI_HYDRA_HOSTS_GROUP", "", kn_flag_set_text, AT(intel_hosts), NULL},
    {"I_MPI_PERHOST", "", kn_flag_set_text, AT(intel_per_host), NULL},
    {"I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "", kn_flag_set_opposite, AT(per_host_in_allocation),
     NULL},
    {"I_MPI_PIN I_MPI_PIN_DOMAIN I_MPI_PIN_ORDER I_MPI_PIN_CELL I_MPI_PIN_PROCESSOR_LIST "
     "I_MPI_PIN_PROCS I_MPI_PIN_PROCESSOR_EXCLUDE_LIST "
     "MV2_ENABLE_AFFINITY MV2_CPU_MAPPING MV2_CPU_BINDING_POLICY MV2_CPU_BINDING_LEVEL "
     "MV2_HYBRID_BINDING_POLICY MV2_THREADS_PER_PROCESS "
     "MVP_ENABLE_AFFINITY MVP_CPU_MAPPING MVP_CPU_BINDING_POLICY MVP_CPU_BINDING_LEVEL "
     "MVP_HYBRID_BINDING_POLICY MVP_THREADS_PER_PROCESS",
     "", keep_pinning, AT(pinning), NULL},
    {"MV2_SHOW_CPU_BINDING MVP_SHOW_CPU_BINDING", "", report_unless_zero, 0, NULL},
    {0},
};
