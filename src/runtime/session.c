/* The life of a session, and its buffer. */
#include "comm/session.h"

#include <strings.h>

#include "base/fork.h"
#include "base/memory.h"
#include "comm/memory_kinds.h"
#include "comm/pending.h"
#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/buffer.h"
#include "runtime/runtime.h"

static void destroy(struct kn_object *object)
{
    free(((struct kn_session *)object)->memory_kinds);
    free(object);
}

static int grant_thread_level(const char *requested, const char **granted)
{
    static const int levels[] = {MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, MPI_THREAD_FUNNELED,
                                 MPI_THREAD_SINGLE};
    for (size_t i = 0; i < KN_LENGTH(levels); i++) {
        *granted = kn_thread_level_name(levels[i]);
        if (!requested || strcasecmp(requested, *granted) == 0)
            return MPI_SUCCESS;
    }
    return kn_fail(MPI_ERR_INFO_VALUE,
                   "thread_level is '%.200s'; give MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                   "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                   requested);
}

int kn_session_init(struct kn_info *info, struct kn_errhandler *errhandler,
                    struct kn_session **session)
{
    const char *thread_level;
    KN_TRY(kn_errhandler_check(errhandler, KN_SESSION));
    KN_TRY(grant_thread_level(kn_info_find(info, "thread_level"), &thread_level));
    KN_TRY(kn_runtime_retain());
    *session = KN_NEW(struct kn_session);
    **session = (struct kn_session){.object = KN_OBJECT(KN_SESSION, destroy),
                                    .thread_level = thread_level,
                                    .memory_kinds = kn_memory_kinds_grant(info)};
    (*session)->object.errhandler = kn_retain(errhandler);
    return MPI_SUCCESS;
}

static bool comes_from(const struct kn_comm *comm, const void *session)
{
    return comm->group->session == session;
}

int kn_session_finalize(struct kn_session **session)
{
    if ((*session)->is_finalized)
        return kn_fail(MPI_ERR_SESSION, "session has been finalized already");
    (*session)->is_finalized = true;
    if (!kn_is_forked_child)
        kn_await_transfers(comes_from, *session);
    kn_send_buffer_abandon(&(*session)->send_buffer);
    kn_runtime_release();
    kn_release(*session);
    *session = NULL;
    return MPI_SUCCESS;
}

int kn_session_get_info(struct kn_session *session, struct kn_info **info_used)
{
    *info_used = kn_info_new();
    kn_info_put(*info_used, "thread_level", session->thread_level);
    kn_memory_kinds_report(*info_used, session);
    return MPI_SUCCESS;
}

int kn_session_attach_buffer(struct kn_session *session, void *buffer, MPI_Count size)
{
    return kn_send_buffer_attach(&session->send_buffer, buffer, size);
}

int kn_session_detach_buffer(struct kn_session *session, void *buffer_addr, MPI_Count *size)
{
    return kn_send_buffer_detach(&session->send_buffer, buffer_addr, size);
}

int kn_session_iflush_buffer(struct kn_session *session, struct kn_request **request)
{
    *request = kn_send_buffer_flush(session->send_buffer, session);
    return MPI_SUCCESS;
}

int kn_session_flush_buffer(struct kn_session *session)
{
    return kn_request_finish(kn_send_buffer_flush(session->send_buffer, session), NULL);
}
