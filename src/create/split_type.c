/* Splitting a communicator by node, by a part of the hardware, or by process set. */
#include "comm/hardware.h"
#include "comm/pset.h"
#include "core_api.h"
#include "create/create.h"
#include "datatype/type.h"
#include "object/info.h"
#include "op/op.h"
#include "wireup/wireup.h"

#define RESOURCE_KEY "mpi_hw_resource_type"

/* The job's id is random, which keeps the nodes of different jobs apart. */
static uint64_t node_color(void)
{
    return kn_job.id / 2 + ((uint64_t)kn_job.node << 32);
}

static uint64_t hardware_color(int type)
{
    int instance = type < 0 ? -1 : kn_hardware_instance(type);
    return instance < 0 ? KN_NO_COLOR : node_color() + (uint64_t)instance;
}

static uint64_t pset_color(const char *name)
{
    struct kn_group *members = kn_pset_group(name, NULL);
    uint64_t color = members ? kn_job.id / 2 + kn_procs_at(&members->procs, 0) : KN_NO_COLOR;
    kn_release(members);
    return color;
}

static uint64_t guided_color(const struct kn_comm *comm, int split_type, const struct kn_info *info)
{
    const char *resource = kn_info_find(info, RESOURCE_KEY);
    const char *pset = kn_info_find(info, "mpi_pset_name");
    if (resource)
        return hardware_color(kn_hardware_type(resource));
    bool by_pset = pset && split_type == MPI_COMM_TYPE_RESOURCE_GUIDED && comm->group->session;
    return by_pset ? pset_color(pset) : KN_NO_COLOR;
}

/* The bits that are set, and those that are clear, in some process's colour. */
struct color_bits {
    uint64_t ones[KN_HARDWARE_TYPES], zeros[KN_HARDWARE_TYPES];
};

static int merge_color_bits(const struct color_bits *mine, struct color_bits *all,
                            struct kn_comm *comm)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    return kn_allreduce(mine, all, 2 * KN_HARDWARE_TYPES, kn_type_named(MPI_UINT64_T),
                        kn_op_named(MPI_BOR), comm, KN_BLOCKING_FORM);
}

/* Finds the largest type of resource that the processes with `is_asking` do not all share, or -1.
 * The others take part too: one that gives MPI_UNDEFINED cannot know what the rest have given. */
static int find_dividing_type(struct kn_comm *comm, bool is_asking, int *dividing)
{
    struct color_bits mine = {0}, ours, theirs = {0};
    for (int type = 0; is_asking && type < KN_HARDWARE_TYPES; type++) {
        mine.ones[type] = hardware_color(type);
        mine.zeros[type] = ~mine.ones[type];
    }
    if (kn_comm_is_inter(comm))
        KN_TRY(merge_color_bits(&mine, &theirs, comm));
    KN_TRY(merge_color_bits(&mine, &ours, comm->local ?: comm));
    *dividing = -1;
    for (int type = KN_HARDWARE_TYPES - 1; type >= 0; type--)
        if ((ours.ones[type] | theirs.ones[type]) & (ours.zeros[type] | theirs.zeros[type]))
            *dividing = type;
    return MPI_SUCCESS;
}

int kn_comm_split_type(struct kn_comm *comm, int split_type, int key, struct kn_info *info,
                       struct kn_comm **newcomm)
{
    if (split_type != MPI_UNDEFINED &&
        (split_type < MPI_COMM_TYPE_SHARED || split_type > MPI_COMM_TYPE_RESOURCE_GUIDED))
        return kn_fail(MPI_ERR_ARG, "split_type is %d, which is no MPI_COMM_TYPE_ constant",
                       split_type);
    bool is_unguided = split_type == MPI_COMM_TYPE_HW_UNGUIDED;
    int dividing;
    KN_TRY(find_dividing_type(comm, is_unguided, &dividing));

    uint64_t color = KN_NO_COLOR;
    if (split_type == MPI_COMM_TYPE_SHARED)
        color = node_color();
    else if (is_unguided)
        color = hardware_color(dividing);
    else if (split_type != MPI_UNDEFINED)
        color = guided_color(comm, split_type, info);
    KN_TRY(kn_comm_split_wide(comm, color, key, newcomm));
    if (!*newcomm)
        return MPI_SUCCESS;
    if (is_unguided && info)
        kn_info_put(info, RESOURCE_KEY, kn_hardware_name(dividing));
    return kn_comm_set_info(*newcomm, info);
}
