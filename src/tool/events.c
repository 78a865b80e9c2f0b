/* Telling tools of events. These happen where no user's code can run, so each registration keeps
 * them in a queue. Progress empties it into a callback that is at least MPI-restricted; for one
 * that may do anything, they wait until the registration is freed. */
#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "core_api.h"
#include "endpoint/task.h"
#include "object/front_end.h"
#include "object/info.h"
#include "tool/event_types.h"
#include "tool/interface.h"

enum { MOST_WAITING = 4096 };

enum { UNRESTRICTED, RESTRICTED, LEVELS = KN_LENGTH(kn_front_end.safety_levels) };

struct MPI_ABI_T_event_instance {
    enum kn_event_kind kind;
    MPI_Count time, values[KN_EVENT_VALUES];
};

struct registration {
    struct kn_tool_handle base;
    struct kn_link link;
    enum kn_event_kind kind;
    struct callback {
        MPI_T_event_cb_function *function;
        void *state;
    } callbacks[LEVELS];
    MPI_T_event_dropped_cb_function *on_drop;
    MPI_T_event_free_cb_function *on_free;
    void *free_state;

    bool is_delivering, is_freed;
    /* The queue holds the events from number `delivered` to `recorded`. */
    uint64_t recorded, delivered;
    MPI_Count dropped;
    struct MPI_ABI_T_event_instance queue[MOST_WAITING];
};

static bool deliver_all(struct kn_task *task);

/* Any endpoint's thread may record an event. So the mutex guards the queues and `is_due`, and is
 * held with endpoint 0's lock to change the list or a callback. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list registrations;
static struct kn_task delivery = {.run = deliver_all, .runs_user_code = true};
static bool is_due;

/* The least careful one that is careful enough, or none. */
static struct callback callback_for(struct registration *registration, int level)
{
    while (level < LEVELS - 1 && !registration->callbacks[level].function)
        level++;
    return registration->callbacks[level];
}

/* With the mutex. */
static void deliver_soon(struct registration *to)
{
    if (is_due || !callback_for(to, RESTRICTED).function)
        return;
    is_due = true;
    if (kn_held_endpoint() == kn_endpoints)
        kn_task_add(kn_endpoints, &delivery);
    else
        kn_task_post(kn_endpoints, &delivery);
}

static void record(enum kn_event_kind kind, const int64_t values[KN_EVENT_VALUES])
{
    pthread_mutex_lock(&mutex);
    KN_LIST_FOR_EACH (link, &registrations) {
        struct registration *to = KN_CONTAINER(link, struct registration, link);
        if (to->kind != kind || !callback_for(to, UNRESTRICTED).function)
            continue;
        /* Once one is dropped, so are the rest until that is told, which keeps the order plain. */
        if (to->dropped || to->recorded - to->delivered == MOST_WAITING) {
            to->dropped++;
            continue;
        }
        MPI_T_event_instance event = &to->queue[to->recorded++ % MOST_WAITING];
        *event = (struct MPI_ABI_T_event_instance){.kind = kind, .time = kn_now()};
        memcpy(event->values, values, sizeof event->values);
        deliver_soon(to);
    }
    pthread_mutex_unlock(&mutex);
}

static void deliver(struct registration *to, int level)
{
    to->is_delivering = true;
    struct callback callback;
    pthread_mutex_lock(&mutex);
    while ((callback = callback_for(to, level)).function && to->delivered < to->recorded) {
        struct MPI_ABI_T_event_instance event = to->queue[to->delivered++ % MOST_WAITING];
        pthread_mutex_unlock(&mutex);
        KN_UNLOCKED(callback.function(&event, to->base.exported, kn_front_end.safety_levels[level],
                                      callback.state));
        pthread_mutex_lock(&mutex);
    }
    MPI_Count dropped = to->dropped;
    MPI_T_event_dropped_cb_function *on_drop = to->on_drop;
    to->dropped = 0;
    pthread_mutex_unlock(&mutex);
    if (dropped && on_drop)
        KN_UNLOCKED(on_drop(dropped, to->base.exported, 0, kn_front_end.safety_levels[level],
                            callback.state));
    to->is_delivering = false;
}

static void finish(struct registration *registration, int level)
{
    deliver(registration, level);
    if (registration->on_free)
        KN_UNLOCKED(registration->on_free(registration->base.exported,
                                          kn_front_end.safety_levels[level],
                                          registration->free_state));
    free(registration);
}

/* NULL if no registration has events for it. */
static struct registration *next_due(void)
{
    struct registration *found = NULL;
    pthread_mutex_lock(&mutex);
    KN_LIST_FOR_EACH (link, &registrations) {
        struct registration *to = KN_CONTAINER(link, struct registration, link);
        if (!found && to->delivered < to->recorded && !to->is_delivering &&
            callback_for(to, RESTRICTED).function)
            found = to;
    }
    is_due = found;
    pthread_mutex_unlock(&mutex);
    return found;
}

static bool deliver_all(struct kn_task *task)
{
    for (struct registration *to; (to = next_due());) {
        deliver(to, RESTRICTED);
        if (to->is_freed)
            finish(to, RESTRICTED);
    }
    return true;
}

static void destroy(struct kn_tool_handle *base)
{
    struct registration *registration = (struct registration *)base;
    pthread_mutex_lock(&mutex);
    kn_list_remove(&registrations, &registration->link);
    pthread_mutex_unlock(&mutex);
    kn_event_listener = registrations.first ? record : NULL;
    registration->is_freed = true;
    if (!registration->is_delivering)
        finish(registration, UNRESTRICTED);
}

int kn_t_event_handle_alloc(int event_index, void *obj_handle, struct kn_info *info,
                            MPI_T_event_registration *event_registration)
{
    KN_TRY(kn_tool_check_index(event_index, KN_EVENT_KINDS));
    if (!event_registration)
        return MPI_T_ERR_INVALID;
    struct registration *made = kn_tool_handle_new(KN_TOOL_REGISTRATION, sizeof *made);
    made->base.destroy = destroy;
    made->kind = event_index;
    pthread_mutex_lock(&mutex);
    kn_list_append(&registrations, &made->link);
    pthread_mutex_unlock(&mutex);
    kn_event_listener = record;
    *event_registration = made->base.exported;
    return MPI_SUCCESS;
}

int kn_t_event_handle_free(MPI_T_event_registration event_registration, void *user_data,
                           MPI_T_event_free_cb_function free_cb_function)
{
    struct registration *found;
    KN_TRY(kn_tool_find_handle(event_registration, KN_TOOL_REGISTRATION, &found));
    found->on_free = free_cb_function;
    found->free_state = user_data;
    kn_tool_handle_free(found);
    return MPI_SUCCESS;
}

static int find_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                         struct callback **callback)
{
    struct registration *registration;
    KN_TRY(kn_tool_find_handle(handle, KN_TOOL_REGISTRATION, &registration));
    for (int level = 0; level < LEVELS; level++) {
        *callback = &registration->callbacks[level];
        if (kn_front_end.safety_levels[level] == (int)safety)
            return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID;
}

int kn_t_event_register_callback(MPI_T_event_registration event_registration,
                                 MPI_T_cb_safety cb_safety, struct kn_info *info, void *user_data,
                                 MPI_T_event_cb_function event_cb_function)
{
    struct registration *found;
    KN_TRY(kn_tool_find_handle(event_registration, KN_TOOL_REGISTRATION, &found));
    struct callback *callback;
    KN_TRY(find_callback(event_registration, cb_safety, &callback));
    pthread_mutex_lock(&mutex);
    *callback = (struct callback){event_cb_function, user_data};
    if (found->delivered < found->recorded)
        deliver_soon(found);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int kn_t_event_set_dropped_handler(MPI_T_event_registration event_registration,
                                   MPI_T_event_dropped_cb_function dropped_cb_function)
{
    struct registration *found;
    KN_TRY(kn_tool_find_handle(event_registration, KN_TOOL_REGISTRATION, &found));
    found->on_drop = dropped_cb_function;
    return MPI_SUCCESS;
}

/* No hint has a meaning for a registration or a callback, so none is ever in use. */
int kn_t_event_handle_set_info(MPI_T_event_registration event_registration, struct kn_info *info)
{
    return kn_tool_find_handle(event_registration, KN_TOOL_REGISTRATION, NULL);
}

int kn_t_event_handle_get_info(MPI_T_event_registration event_registration,
                               struct kn_info **info_used)
{
    KN_TRY(kn_tool_find_handle(event_registration, KN_TOOL_REGISTRATION, NULL));
    *info_used = kn_info_new();
    return MPI_SUCCESS;
}

int kn_t_event_callback_set_info(MPI_T_event_registration event_registration,
                                 MPI_T_cb_safety cb_safety, struct kn_info *info)
{
    return find_callback(event_registration, cb_safety, &(struct callback *){NULL});
}

int kn_t_event_callback_get_info(MPI_T_event_registration event_registration,
                                 MPI_T_cb_safety cb_safety, struct kn_info **info_used)
{
    KN_TRY(find_callback(event_registration, cb_safety, &(struct callback *){NULL}));
    *info_used = kn_info_new();
    return MPI_SUCCESS;
}

static int check_reading(MPI_T_event_instance event, const void *result)
{
    KN_TRY(kn_tool_check());
    if (!event)
        return MPI_T_ERR_INVALID_HANDLE;
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int kn_t_event_read(MPI_T_event_instance event_instance, int element_index, void *buffer)
{
    KN_TRY(check_reading(event_instance, buffer));
    KN_TRY(kn_tool_check_index(element_index, kn_event_element_count(event_instance->kind)));
    memcpy(buffer, &event_instance->values[element_index], sizeof(MPI_Count));
    return MPI_SUCCESS;
}

int kn_t_event_copy(MPI_T_event_instance event_instance, void *buffer)
{
    KN_TRY(check_reading(event_instance, buffer));
    memcpy(buffer, event_instance->values,
           kn_event_element_count(event_instance->kind) * sizeof(MPI_Count));
    return MPI_SUCCESS;
}

int kn_t_event_get_timestamp(MPI_T_event_instance event_instance, MPI_Count *event_timestamp)
{
    KN_TRY(check_reading(event_instance, event_timestamp));
    *event_timestamp = event_instance->time;
    return MPI_SUCCESS;
}

int kn_t_event_get_source(MPI_T_event_instance event_instance, int *source_index)
{
    KN_TRY(check_reading(event_instance, source_index));
    *source_index = 0;
    return MPI_SUCCESS;
}
