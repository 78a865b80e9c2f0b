/* A communicator's predefined attributes and its hints. */
#include <limits.h>

#include "comm/comm.h"
#include "comm/memory_kinds.h"
#include "core_api.h"
#include "object/error_class.h"
#include "object/info.h"
#include "wireup/wireup.h"

static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

/* NULL if the attribute is not set. */
static const int *predefined_attribute(int keyval)
{
    static const int tag_ub = INT_MAX, io = MPI_ANY_SOURCE, host = MPI_PROC_NULL, no = 0, yes = 1;
    switch (keyval) {
    case MPI_TAG_UB:
        return &tag_ub;
    case MPI_IO:
        return &io;
    case MPI_HOST:
        return &host;
    case MPI_WTIME_IS_GLOBAL:
        return kn_job.nodes == 1 ? &yes : &no;
    case MPI_APPNUM:
        return kn_job.appnum >= 0 ? &kn_job.appnum : NULL;
    case MPI_LASTUSEDCODE:
        return &kn_last_used_code;
    case MPIX_FT:
        return kn_job.tolerates_failures ? &yes : &no;
    default:
        return kn_job.universe_size ? &kn_job.universe_size : NULL;
    }
}

int kn_comm_get_attr(struct kn_comm *comm, int comm_keyval, void *attribute_val, int *flag)
{
    if (comm_keyval < MPI_TAG_UB || comm_keyval > MPIX_FT)
        return kn_attr_get(&comm->base.object, comm_keyval, attribute_val, flag);
    const int *value = predefined_attribute(comm_keyval);
    *flag = value != NULL;
    if (value)
        *(const int **)attribute_val = value;
    return MPI_SUCCESS;
}

int kn_comm_set_info(struct kn_comm *comm, struct kn_info *info)
{
    if (!info)
        return MPI_SUCCESS;
    if (!comm->hints)
        comm->hints = kn_info_new();
    kn_memory_kinds_assert(comm->hints, info);
    for (size_t i = 0; i < KN_LENGTH(assertions); i++) {
        if (!kn_info_find(info, assertions[i]))
            continue;
        bool before = kn_info_find_switch(comm->hints, assertions[i], false);
        kn_info_put_switch(comm->hints, assertions[i],
                           kn_info_find_switch(info, assertions[i], before));
    }
    return MPI_SUCCESS;
}

int kn_comm_get_info(struct kn_comm *comm, struct kn_info **info_used)
{
    *info_used = kn_info_new();
    for (size_t i = 0; i < KN_LENGTH(assertions); i++)
        kn_info_put_switch(*info_used, assertions[i], false);
    kn_memory_kinds_report(*info_used, comm->group->session);
    kn_info_put_all(*info_used, comm->hints);
    return MPI_SUCCESS;
}
