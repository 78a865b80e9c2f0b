/* The procedures that the generator cannot derive, for its source to export. */
#pragma once

#include "abi/fortran/wide/wide.h"
#include "abi/request_hooks.h"
#include "base/memory.h"

static void give(int64_t *ierror, int rc)
{
    if (ierror)
        *ierror = rc;
}

#define BOUND_CALL(name, value)                                                                    \
    KN_F_BODY void name(int64_t *datatype, int64_t *result, int64_t *ierror)                       \
    {                                                                                              \
        MPI_Aint lb = 0, extent = 0;                                                               \
        give(ierror, MPI_Type_get_extent(KN_F_TYPE((int)*datatype), &lb, &extent));                \
        *result = (value);                                                                         \
    }

BOUND_CALL(plain_MPI_Type_extent, extent)
BOUND_CALL(plain_MPI_Type_lb, lb)
BOUND_CALL(plain_MPI_Type_ub, lb + extent)

KN_F_BODY void plain_MPI_Abi_get_fortran_info(int64_t *info, int64_t *ierror)
{
    int rc;
    KOINE_plain_Abi_get_fortran_info(info, &rc);
    kn_wide_extend(info);
    if (rc == MPI_SUCCESS) {
        PMPI_Info_set(KN_F_INFO((int)*info), "mpi_integer_size", "8");
        PMPI_Info_set(KN_F_INFO((int)*info), "mpi_logical_size", "8");
    }
    give(ierror, rc);
}

/* The user's subroutines are called through these, since one of them takes a status. */
struct generalized {
    void (*query)(void *state, int64_t *status, void *ierror);
    void (*free)(void *state, void *ierror);
    void (*cancel)(void *state, void *complete, void *ierror);
    void *state;
};

static void query_request(struct generalized *user, int *status, void *ierror)
{
    int64_t wide[MPI_F_STATUS_SIZE];
    for (int i = 0; i < MPI_F_STATUS_SIZE; i++)
        wide[i] = status[i];
    user->query(user->state, wide, ierror);
    for (int i = 0; i < MPI_F_STATUS_SIZE; i++)
        status[i] = (int)wide[i];
}

static void free_request(struct generalized *user, void *ierror)
{
    user->free(user->state, ierror);
    free(user);
}

static void cancel_request(struct generalized *user, void *complete, void *ierror)
{
    user->cancel(user->state, complete, ierror);
}

KN_F_BODY void plain_MPI_Grequest_start(void *query_fn, void *free_fn, void *cancel_fn,
                                        void *extra_state, int64_t *request, int64_t *ierror)
{
    struct generalized *user = kn_f_allocate(sizeof *user);
    *user = (struct generalized){query_fn, free_fn, cancel_fn, extra_state};
    int rc;
    KOINE_plain_Grequest_start(query_request, free_request, cancel_request, user, request, &rc);
    kn_wide_extend(request);
    if (rc != MPI_SUCCESS)
        free(user);
    give(ierror, rc);
}

/* An agreement stores only the low half of its flag, and does so when it completes. */
struct agreement {
    struct kn_request_hooks hooks;
    int64_t *flag;
};

static void extend_flag(struct kn_request_hooks *hooks)
{
    kn_wide_extend(KN_CONTAINER(hooks, struct agreement, hooks)->flag);
}

static void free_agreement(struct kn_request_hooks *hooks)
{
    free(KN_CONTAINER(hooks, struct agreement, hooks));
}

KN_F_BODY void plain_MPIX_Comm_iagree(int64_t *comm, int64_t *flag, int64_t *request,
                                      int64_t *ierror)
{
    struct kn_wide_call call;
    kn_wide_start(&call, "MPIX_Comm_iagree");
    kn_wide_check(&call, *flag, "flag");
    int rc;
    KOINE_plain_Comm_iagree(comm, flag, request, &rc);
    kn_wide_extend(request);
    if (rc == MPI_SUCCESS) {
        struct agreement *agreement = kn_f_allocate(sizeof *agreement);
        *agreement = (struct agreement){{NULL, extend_flag, free_agreement}, flag};
        KOINE_Request_add_hooks(KN_F2C(KN_Request, (int)*request, KN_REQUEST), &agreement->hooks);
    }
    give(ierror, rc);
}

/* A spawning call has stored 4-byte codes in the array, one for each process that was asked for.
 * All are its own result, and where it failed, only the root knows how many there are. */
static void finish_spawn(int rc, int64_t *intercomm, int64_t asked, int64_t *errcodes)
{
    kn_wide_extend(intercomm);
    int started = 0;
    if (rc == MPI_SUCCESS)
        PMPI_Comm_remote_size(KN_F_COMM((int)*intercomm), &started);
    for (int64_t i = 0; !kn_f_is_ignored_errcodes(errcodes) && i < KN_MAX(started, asked); i++)
        errcodes[i] = rc;
}

KN_F_BODY void plain_MPI_Comm_spawn(void *command, void *argv, int64_t *maxprocs, int64_t *info,
                                    int64_t *root, int64_t *comm, int64_t *intercomm,
                                    int64_t *errcodes, int64_t *ierror, unsigned command_length,
                                    unsigned argv_length)
{
    struct kn_wide_call call;
    kn_wide_start(&call, "MPI_Comm_spawn");
    kn_wide_check(&call, *root, "root");
    int64_t asked = kn_f_is_root((int)*comm, (int)*root) ? *maxprocs : 0;
    kn_wide_check(&call, asked, "maxprocs");
    int rc;
    KOINE_plain_Comm_spawn(command, argv, maxprocs, info, root, comm, intercomm, errcodes, &rc,
                           command_length, argv_length);
    finish_spawn(rc, intercomm, asked, errcodes);
    give(ierror, rc);
}

KN_F_BODY void plain_MPI_Comm_spawn_multiple(int64_t *count, void *commands, void *argvs,
                                             int64_t *maxprocs, int64_t *infos, int64_t *root,
                                             int64_t *comm, int64_t *intercomm, int64_t *errcodes,
                                             int64_t *ierror, unsigned command_length,
                                             unsigned argv_length)
{
    struct kn_wide_call call;
    kn_wide_start(&call, "MPI_Comm_spawn_multiple");
    kn_wide_check(&call, *root, "root");
    int64_t programs = kn_f_is_root((int)*comm, (int)*root) ? *count : 0;
    kn_wide_check(&call, programs, "count");
    int rc;
    KOINE_plain_Comm_spawn_multiple(
        count, commands, argvs,
        kn_wide_array(&call, maxprocs, programs, "array_of_maxprocs", false),
        kn_wide_array(&call, infos, programs, NULL, false), root, comm, intercomm, errcodes, &rc,
        command_length, argv_length);
    kn_wide_finish(&call, NULL);
    finish_spawn(rc, intercomm, kn_wide_sum(maxprocs, programs), errcodes);
    give(ierror, rc);
}
