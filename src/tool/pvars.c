/* Performance variables. The library counts all the time; a handle keeps what it takes to turn such
 * a count into its own, so starting, stopping and resetting one disturbs no other. */
#include <stdlib.h>
#include <string.h>

#include "core_api.h"
#include "datatype/type.h"
#include "object/info.h"
#include "runtime/job.h"
#include "tool/measures.h"
#include "wireup/wireup.h"

struct session {
    struct kn_tool_handle base;
    struct kn_list handles;
};

struct pvar {
    struct kn_tool_handle base;
    struct session *session;
    struct kn_link link;
    const struct kn_measure *measure;
    bool is_running;
    int count;
    /* A value is this, plus the library's count while the handle runs. */
    uint64_t offsets[];
};

static bool is_level(const struct kn_measure *measure)
{
    return measure->class == MPI_T_PVAR_CLASS_LEVEL;
}

static int find_measure(int index, const struct kn_measure **measure)
{
    KN_TRY(kn_tool_check_index(index, kn_measures(measure)));
    *measure += index;
    return MPI_SUCCESS;
}

int kn_pvar_category(int index)
{
    const struct kn_measure *list;
    return index < kn_measures(&list) ? (int)list[index].category : -1;
}

int kn_t_pvar_get_num(int *num_pvar)
{
    const struct kn_measure *list;
    return kn_tool_answer(kn_measures(&list), num_pvar);
}

int kn_t_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    const struct kn_measure *list;
    for (int i = 0; name && i < kn_measures(&list); i++)
        if (strcmp(name, list[i].name) == 0 && var_class == list[i].class)
            return kn_tool_answer(i, pvar_index);
    return kn_tool_check() ?: MPI_T_ERR_INVALID_NAME;
}

int kn_t_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                       struct kn_type **datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                       int *bind, int *readonly, int *continuous, int *atomic)
{
    const struct kn_measure *measure;
    KN_TRY(find_measure(pvar_index, &measure));
    kn_return_string(measure->name, name, name_len);
    kn_return_string(measure->description, desc, desc_len);
    *datatype = kn_type_named(MPI_UNSIGNED_LONG_LONG);
    KN_GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    KN_GIVE(var_class, measure->class);
    KN_GIVE(enumtype, MPI_T_ENUM_NULL);
    KN_GIVE(bind, MPI_T_BIND_NO_OBJECT);
    KN_GIVE(readonly, is_level(measure));
    KN_GIVE(continuous, is_level(measure));
    KN_GIVE(atomic, !is_level(measure));
    return MPI_SUCCESS;
}

static struct pvar *handle_at(struct kn_link *link)
{
    return KN_CONTAINER(link, struct pvar, link);
}

static void destroy_session(struct kn_tool_handle *base)
{
    KN_LIST_FOR_EACH (link, &((struct session *)base)->handles)
        kn_tool_handle_free(handle_at(link));
    free(base);
}

int kn_t_pvar_session_create(MPI_T_pvar_session *session)
{
    KN_TRY(kn_tool_check());
    if (!session)
        return MPI_T_ERR_INVALID;
    struct session *made = kn_tool_handle_new(KN_TOOL_SESSION, sizeof *made);
    made->base.destroy = destroy_session;
    *session = made->base.exported;
    return MPI_SUCCESS;
}

int kn_t_pvar_session_free(MPI_T_pvar_session *session)
{
    struct session *found;
    KN_TRY(kn_tool_find_handle(session ? *session : NULL, KN_TOOL_SESSION, &found));
    kn_tool_handle_free(found);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

static void destroy_handle(struct kn_tool_handle *base)
{
    struct pvar *handle = (struct pvar *)base;
    kn_list_remove(&handle->session->handles, &handle->link);
    free(handle);
}

int kn_t_pvar_handle_alloc(MPI_T_pvar_session session, int pvar_index, void *obj_handle,
                           MPI_T_pvar_handle *handle, int *count)
{
    const struct kn_measure *measure;
    struct session *owner;
    KN_TRY(kn_tool_find_handle(session, KN_TOOL_SESSION, &owner));
    KN_TRY(find_measure(pvar_index, &measure));
    if (!handle)
        return MPI_T_ERR_INVALID;
    if (measure->is_per_rank && !kn_job_has_started())
        return MPI_T_ERR_NOT_ACCESSIBLE;
    int elements = measure->is_per_rank ? kn_job.size : 1;
    struct pvar *made =
        kn_tool_handle_new(KN_TOOL_PVAR, sizeof *made + elements * sizeof *made->offsets);
    made->base.destroy = destroy_handle;
    made->session = owner;
    made->measure = measure;
    made->is_running = is_level(measure);
    made->count = elements;
    kn_list_append(&owner->handles, &made->link);
    *handle = made->base.exported;
    KN_GIVE(count, elements);
    return MPI_SUCCESS;
}

static int find_pvar(MPI_T_pvar_session session, MPI_T_pvar_handle handle, struct pvar **pvar)
{
    struct session *owner;
    KN_TRY(kn_tool_find_handle(session, KN_TOOL_SESSION, &owner));
    KN_TRY(kn_tool_find_handle(handle, KN_TOOL_PVAR, pvar));
    return (*pvar)->session == owner ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int kn_t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    struct pvar *pvar;
    KN_TRY(find_pvar(session, handle ? *handle : NULL, &pvar));
    kn_tool_handle_free(pvar);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static uint64_t running_part(struct pvar *handle, int element)
{
    return handle->is_running ? handle->measure->read(handle->measure, element) : 0;
}

static void start(struct pvar *handle)
{
    if (handle->is_running)
        return;
    handle->is_running = true;
    for (int i = 0; i < handle->count; i++)
        handle->offsets[i] -= running_part(handle, i);
}

static void stop(struct pvar *handle)
{
    for (int i = 0; i < handle->count; i++)
        handle->offsets[i] += running_part(handle, i);
    handle->is_running = false;
}

static void reset(struct pvar *handle)
{
    for (int i = 0; i < handle->count; i++)
        handle->offsets[i] = -running_part(handle, i);
}

/* A level allows none of the three: alone it gives `refusal`, and among all it is passed over. */
static int apply(void (*action)(struct pvar *), int refusal, MPI_T_pvar_session session,
                 MPI_T_pvar_handle handle)
{
    if (handle != MPI_T_PVAR_ALL_HANDLES) {
        struct pvar *pvar;
        KN_TRY(find_pvar(session, handle, &pvar));
        if (is_level(pvar->measure))
            return refusal;
        action(pvar);
        return MPI_SUCCESS;
    }
    struct session *owner;
    KN_TRY(kn_tool_find_handle(session, KN_TOOL_SESSION, &owner));
    KN_LIST_FOR_EACH (link, &owner->handles)
        if (!is_level(handle_at(link)->measure))
            action(handle_at(link));
    return MPI_SUCCESS;
}

int kn_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(start, MPI_T_ERR_PVAR_NO_STARTSTOP, session, handle);
}

int kn_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(stop, MPI_T_ERR_PVAR_NO_STARTSTOP, session, handle);
}

int kn_t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return apply(reset, MPI_T_ERR_PVAR_NO_WRITE, session, handle);
}

int kn_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    struct pvar *pvar;
    KN_TRY(find_pvar(session, handle, &pvar));
    if (!buf)
        return MPI_T_ERR_INVALID;
    for (int i = 0; i < pvar->count; i++)
        ((unsigned long long *)buf)[i] = pvar->offsets[i] + running_part(pvar, i);
    return MPI_SUCCESS;
}

int kn_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    KN_TRY(kn_t_pvar_read(session, handle, buf));
    return apply(reset, MPI_T_ERR_PVAR_NO_ATOMIC, session, handle);
}

int kn_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buf)
{
    struct pvar *pvar;
    KN_TRY(find_pvar(session, handle, &pvar));
    if (!buf)
        return MPI_T_ERR_INVALID;
    KN_TRY(kn_t_pvar_reset(session, handle));
    for (int i = 0; i < pvar->count; i++)
        pvar->offsets[i] += ((const unsigned long long *)buf)[i];
    return MPI_SUCCESS;
}
