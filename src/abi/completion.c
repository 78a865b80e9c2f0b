/* The wait and test families. They work on the user's arrays of handles and statuses in place.
 * Each request is looked at with its endpoint's lock. */
#include "abi/frontend.h"
#include "p2p/failure.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

#define NULL_REQUEST ((KN_Request)kn_handle_out(MPI_REQUEST_NULL))

/* Whether a completed request is freed, or only looked at. */
enum effect { CONSUME, OBSERVE };

/* NULL for MPI_REQUEST_NULL, and for a handle that has become invalid since it was checked. */
KN_INLINE struct kn_request *request_at(KN_Request handle)
{
    return KN_IMPORT(handle, KN_REQUEST);
}

/* What every send gets that was over at once. */
KN_INLINE KN_Request done_handle(void)
{
    KN_Request handle;
    return KN_STORE(handle, &kn_request_done, NULL);
}

KN_INLINE int find_request(KN_Request handle, struct kn_request **request)
{
    *request = request_at(handle);
    if (kn_likely(*request) || handle == NULL_REQUEST)
        return MPI_SUCCESS;
    return kn_bad_handle("request", (uintptr_t)handle, KN_REQUEST);
}

static int check_requests_from(int first, int count, const KN_Request handles[])
{
    KN_Request done = done_handle();
    for (int i = first; i < count; i++)
        if (handles[i] != done && kn_unlikely(!request_at(handles[i])) &&
            handles[i] != NULL_REQUEST)
            return kn_bad_handle_at("array_of_requests", i, (uintptr_t)handles[i], KN_REQUEST);
    return MPI_SUCCESS;
}

static int check_requests(int count, const KN_Request handles[])
{
    return check_requests_from(0, count, handles);
}

/* It needs no lock, but what follows from it does. */
KN_INLINE enum kn_request_phase phase_of(const struct kn_request *request)
{
    return request ? __atomic_load_n(&request->phase, __ATOMIC_RELAXED) : KN_REQUEST_INACTIVE;
}

KN_INLINE struct kn_request *locked(struct kn_request *request)
{
    if (request && request->object.lock)
        kn_lock_move(request->object.lock);
    return request;
}

KN_INLINE void report_empty(KN_Status *status)
{
    if (status)
        kn_status_export(&KN_STATUS_EMPTY, status);
}

/* For one that stays active. */
static KN_COLD int report_pending(const struct kn_request *request)
{
    return kn_request_blame_owner(
        request,
        request->envelope.rank == MPI_ANY_SOURCE && request->envelope.comm->unacknowledged_failure
            ? kn_fail_for_interruption(request)
            : kn_fail(MPI_ERR_PENDING, "another of the requests has met a failure"));
}

/* With its lock: reports a request that is no longer waited for, and returns its error. */
KN_INLINE int conclude(struct kn_request *request, KN_Request *handle, KN_Status *status,
                       enum effect effect)
{
    if (phase_of(request) != KN_REQUEST_COMPLETE) {
        report_empty(status);
        return phase_of(request) == KN_REQUEST_ACTIVE ? report_pending(request) : MPI_SUCCESS;
    }
    if (kn_unlikely(request->class->query))
        request->class->query(request);
    kn_status_report(&request->status, status);
    int rc = request->status.error;
    if (kn_unlikely(rc != MPI_SUCCESS))
        rc = kn_request_blame_owner(request, kn_error_claim(rc));
    if (effect == OBSERVE)
        return rc;
    if (request->class->start) {
        request->phase = KN_REQUEST_INACTIVE;
        return rc;
    }
    *handle = NULL_REQUEST;
    int released = kn_request_destroy(request);
    return rc != MPI_SUCCESS ? rc : released;
}

/* Concludes one of several, as entry `at` of the statuses. MPI_ERROR is set in all of them, but
 * only once one has failed. */
KN_INLINE void conclude_among(struct kn_request *request, KN_Request *handle, KN_Status statuses[],
                              int at, enum effect effect, int *overall)
{
    bool ignored = !statuses;
    /* An earlier entry may have freed it. */
    int rc = kn_unlikely(!request) && *handle != NULL_REQUEST
                 ? kn_fail(MPI_ERR_REQUEST, "array_of_requests holds the same request twice")
                 : conclude(request, handle, ignored ? NULL : &statuses[at], effect);
    if (kn_likely(rc == MPI_SUCCESS && *overall == MPI_SUCCESS))
        return;
    rc = rc == MPI_SUCCESS ? rc : kn_error_capture(rc);
    if (*overall == MPI_SUCCESS) {
        for (int i = 0; i < at && !ignored; i++)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        *overall = rc;
    }
    if (!ignored)
        statuses[at].MPI_ERROR = kn_error_out(rc);
}

static int in_status(int first_error)
{
    return kn_likely(first_error == MPI_SUCCESS) ? MPI_SUCCESS : kn_fail_in_status(first_error);
}

/* Returns the request, once it is not active, or is interrupted. */
KN_INLINE struct kn_request *await(struct kn_request *request)
{
    locked(request);
    KN_WAIT_FOR_AND_THEN(.request = request, phase_of(request) != KN_REQUEST_ACTIVE,
                         phase_of(request) != KN_REQUEST_ACTIVE ||
                             kn_request_is_interrupted(request));
    return request;
}

int kn_wait(KN_Request *request, KN_Status *status)
{
    struct kn_request *found;
    KN_TRY(find_request(*request, &found));
    if (found != &kn_request_done)
        return conclude(await(found), request, status, CONSUME);
    kn_status_report(&found->status, status);
    *request = NULL_REQUEST;
    return MPI_SUCCESS;
}

static int test(KN_Request *handle, int *flag, KN_Status *status, enum effect effect)
{
    struct kn_request *request;
    KN_TRY(find_request(*handle, &request));
    if (phase_of(locked(request)) == KN_REQUEST_ACTIVE)
        kn_progress_or_yield();
    *flag = phase_of(request) != KN_REQUEST_ACTIVE;
    return *flag || kn_request_is_interrupted(request) ? conclude(request, handle, status, effect)
                                                       : MPI_SUCCESS;
}

int kn_test(KN_Request *request, int *flag, KN_Status *status)
{
    return test(request, flag, status, CONSUME);
}

int kn_request_get_status(KN_Request request, int *flag, KN_Status *status)
{
    return test(&request, flag, status, OBSERVE);
}

/* Frees the requests from `at` on that are over and have nothing to tell. Returns the next one. */
KN_INLINE int skip_plain(int count, KN_Request requests[], int at)
{
    KN_Request done = done_handle();
    for (struct kn_lock *held = kn_held_lock(); at < count; requests[at++] = NULL_REQUEST) {
        if (requests[at] == done)
            continue;
        struct kn_request *request = request_at(requests[at]);
        if (kn_unlikely(!request))
            break;
        if (kn_unlikely(request->object.lock != held))
            held = locked(request)->object.lock;
        if (!kn_request_destroy_if_plain(request, kn_endpoint_of_lock(held)))
            break;
    }
    return at;
}

/* The same from the start, with one poll for the first that is not over. */
KN_INLINE int skip_arrived(int count, KN_Request requests[])
{
    const int at = skip_plain(count, requests, 0);
    struct kn_request *request = at < count ? request_at(requests[at]) : NULL;
    if (phase_of(request) != KN_REQUEST_ACTIVE)
        return at;
    /* An endpoint with work is better polled by a waiter, for which no timer is set. */
    return !kn_request_endpoint(request)->work && kn_progress() ? skip_plain(count, requests, at)
                                                                : at;
}

/* The status of a complete one no longer changes. */
static bool has_failed(const struct kn_request *request)
{
    return request && (__atomic_load_n(&request->phase, __ATOMIC_ACQUIRE) == KN_REQUEST_COMPLETE
                           ? request->status.error != MPI_SUCCESS
                           : kn_request_is_interrupted(request));
}

/* After one request has failed, another may never match: its peer may be waiting for this process
 * to revoke the communicator. `requests` begins with the one that is waited for. */
static KN_COLD bool is_left_pending(int count, const KN_Request requests[], int earlier_error)
{
    const struct kn_request *request = request_at(requests[0]);
    if (!kn_job.tolerates_failures || !request->unmatched ||
        kn_envelope_has_fault(&request->envelope))
        return false;
    bool has_error = earlier_error;
    for (int i = 1; i < count && !has_error; i++)
        has_error = has_failed(request_at(requests[i]));
    return has_error;
}

KN_INLINE struct kn_request *await_first(int count, const KN_Request requests[], int earlier_error)
{
    struct kn_request *request = locked(request_at(requests[0]));
    KN_WAIT_FOR_AND_THEN(.request = request, phase_of(request) != KN_REQUEST_ACTIVE,
                         phase_of(request) != KN_REQUEST_ACTIVE ||
                             (KN_WAIT_IS_IDLE_AFTER_FAULT() &&
                              (kn_request_is_interrupted(request) ||
                               is_left_pending(count, requests, earlier_error))));
    return request;
}

int kn_waitall(int count, KN_Request requests[], KN_Status *statuses)
{
    /* Those that are skipped have had their handles checked. */
    const int first = statuses ? 0 : skip_arrived(count, requests);
    KN_TRY(check_requests_from(first, count, requests));
    int error = MPI_SUCCESS;
    for (int i = first; i < count; i++) {
        if (!statuses && (i = skip_plain(count, requests, i)) == count)
            break;
        conclude_among(await_first(count - i, requests + i, error), &requests[i], statuses, i,
                       CONSUME, &error);
    }
    return in_status(error);
}

/* A bit for each endpoint that has one of the active requests. */
static uint64_t active_endpoints(int count, const KN_Request requests[])
{
    uint64_t endpoints = 0;
    for (int i = 0; i < count; i++) {
        const struct kn_request *request = request_at(requests[i]);
        if (phase_of(request) == KN_REQUEST_ACTIVE)
            endpoints |= kn_endpoint_bit(kn_request_endpoint(request));
    }
    return endpoints;
}

/* Only the last may yield. */
static void progress_on(uint64_t endpoints)
{
    KN_FOR_ENDPOINTS_IN (endpoint, endpoints) {
        kn_lock_move(&endpoint->lock);
        if (endpoints >> kn_endpoint_index(endpoint) == 1)
            kn_progress_or_yield();
        else
            kn_progress();
    }
}

enum { NO_NEWS = -1 };

/* Or NO_NEWS. Calls poll first, since a message may yet match it. */
KN_INLINE int first_interrupted(int count, const KN_Request requests[])
{
    for (int i = 0; kn_unlikely(kn_failed_count()) && i < count; i++) {
        const struct kn_request *request = request_at(requests[i]);
        if (request && kn_request_is_interrupted(request))
            return i;
    }
    return NO_NEWS;
}

/* A test of all concludes none unless all are over. */
static KN_COLD int report_interrupted(int count, const KN_Request requests[], int interrupted,
                                      KN_Status *statuses)
{
    const int rc = kn_error_capture(report_pending(locked(request_at(requests[interrupted]))));
    for (int i = 0; statuses && i < count; i++)
        statuses[i].MPI_ERROR = kn_error_out(i == interrupted ? rc : MPI_ERR_PENDING);
    return in_status(rc);
}

static int test_all(int count, KN_Request requests[], int *flag, KN_Status *statuses,
                    enum effect effect)
{
    KN_TRY(check_requests(count, requests));
    progress_on(active_endpoints(count, requests));
    *flag = !active_endpoints(count, requests);
    const int interrupted = *flag ? NO_NEWS : first_interrupted(count, requests);
    if (interrupted != NO_NEWS)
        return report_interrupted(count, requests, interrupted, statuses);
    int error = MPI_SUCCESS;
    for (int i = 0; *flag && i < count; i++)
        conclude_among(locked(request_at(requests[i])), &requests[i], statuses, i, effect, &error);
    return in_status(error);
}

int kn_testall(int count, KN_Request requests[], int *flag, KN_Status *statuses)
{
    return test_all(count, requests, flag, statuses, CONSUME);
}

int kn_request_get_status_all(int count, const KN_Request requests[], int *flag,
                              KN_Status *statuses)
{
    return test_all(count, (KN_Request *)requests, flag, statuses, OBSERVE);
}

/* The index of the first complete request; MPI_UNDEFINED if none is active either; or NO_NEWS. */
KN_INLINE int first_news(int count, const KN_Request requests[])
{
    int news = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        enum kn_request_phase phase = phase_of(request_at(requests[i]));
        if (phase == KN_REQUEST_COMPLETE)
            return i;
        if (phase == KN_REQUEST_ACTIVE)
            news = NO_NEWS;
    }
    return news;
}

KN_INLINE int news_after_poll(int count, const KN_Request requests[])
{
    const int news = first_news(count, requests);
    return news == NO_NEWS ? first_interrupted(count, requests) : news;
}

struct request_array {
    struct kn_request_set set;
    int count;
    const KN_Request *requests;
};

static void set_waiter(const struct kn_request_set *set, struct kn_waiter *waiter)
{
    const struct request_array *array = KN_CONTAINER(set, struct request_array, set);
    for (int i = 0; i < array->count; i++) {
        struct kn_request *request = request_at(array->requests[i]);
        if (request && request->object.lock == kn_held_lock())
            request->waiter = waiter;
    }
}

static void add_outside_waiter(uint64_t others, int change)
{
    const struct kn_endpoint *home = kn_held_endpoint();
    KN_FOR_ENDPOINTS_IN (other, others) {
        KN_HOLD(other);
        kn_add_outside_waiter(other, home, change);
    }
}

/* It waits on one of their endpoints, and helps the others, as their last user. */
static KN_NOINLINE int await_news(int count, const KN_Request requests[])
{
    const uint64_t endpoints = active_endpoints(count, requests),
                   others = endpoints & (endpoints - 1);
    int news;
    if (endpoints)
        kn_lock_move(&kn_endpoints[__builtin_ctzll(endpoints)].lock);
    if (!others) {
        const struct request_array array = {{set_waiter}, count, requests};
        KN_WAIT_FOR_AND_THEN(.requests = &array.set,
                             (news = first_news(count, requests)) != NO_NEWS,
                             (news = news_after_poll(count, requests)) != NO_NEWS);
        return news;
    }
    add_outside_waiter(others, 1);
    KN_WAIT_FOR_AND_THEN(.request = NULL, (news = first_news(count, requests)) != NO_NEWS,
                         (news = news_after_poll(count, requests)) != NO_NEWS);
    add_outside_waiter(others, -1);
    return news;
}

KN_INLINE int look_for_news(int count, const KN_Request requests[], bool blocking)
{
    const int news = first_news(count, requests);
    if (news != NO_NEWS)
        return news;
    if (blocking)
        return await_news(count, requests);
    progress_on(active_endpoints(count, requests));
    return news_after_poll(count, requests);
}

/* `flag` is NULL to wait. */
static int any(int count, KN_Request requests[], int *index, int *flag, KN_Status *status,
               enum effect effect)
{
    KN_TRY(check_requests(count, requests));
    int news = look_for_news(count, requests, !flag);
    *index = news == NO_NEWS ? MPI_UNDEFINED : news;
    struct kn_request *request = news >= 0 ? locked(request_at(requests[news])) : NULL;
    if (flag)
        *flag = news != NO_NEWS && phase_of(request) != KN_REQUEST_ACTIVE;
    if (request)
        return conclude(request, &requests[news], status, effect);
    if (news == MPI_UNDEFINED)
        report_empty(status);
    return MPI_SUCCESS;
}

int kn_waitany(int count, KN_Request requests[], int *index, KN_Status *status)
{
    return any(count, requests, index, NULL, status, CONSUME);
}

int kn_testany(int count, KN_Request requests[], int *index, int *flag, KN_Status *status)
{
    return any(count, requests, index, flag, status, CONSUME);
}

int kn_request_get_status_any(int count, const KN_Request requests[], int *index, int *flag,
                              KN_Status *status)
{
    return any(count, (KN_Request *)requests, index, flag, status, OBSERVE);
}

static int some(int count, KN_Request requests[], int *outcount, int indices[], KN_Status *statuses,
                bool blocking, enum effect effect)
{
    KN_TRY(check_requests(count, requests));
    int news = look_for_news(count, requests, blocking), error = MPI_SUCCESS, done = 0;
    for (int i = news < 0 ? count : news; i < count; i++) {
        struct kn_request *request = request_at(requests[i]);
        if (i == news ||
            (request ? phase_of(request) == KN_REQUEST_COMPLETE : requests[i] != NULL_REQUEST)) {
            conclude_among(locked(request), &requests[i], statuses, done, effect, &error);
            indices[done++] = i;
        }
    }
    *outcount = news == MPI_UNDEFINED ? MPI_UNDEFINED : done;
    return in_status(error);
}

int kn_waitsome(int count, KN_Request requests[], int *outcount, int indices[], KN_Status *statuses)
{
    return some(count, requests, outcount, indices, statuses, true, CONSUME);
}

int kn_testsome(int count, KN_Request requests[], int *outcount, int indices[], KN_Status *statuses)
{
    return some(count, requests, outcount, indices, statuses, false, CONSUME);
}

int kn_request_get_status_some(int count, const KN_Request requests[], int *outcount, int indices[],
                               KN_Status *statuses)
{
    return some(count, (KN_Request *)requests, outcount, indices, statuses, false, OBSERVE);
}

int kn_startall(int count, KN_Request requests[])
{
    for (int i = 0; i < count; i++)
        if (!request_at(requests[i]))
            return kn_bad_handle_at("array_of_requests", i, (uintptr_t)requests[i], KN_REQUEST);
    for (int i = 0; i < count; i++)
        KN_TRY(kn_start(&(struct kn_request *){locked(request_at(requests[i]))}));
    return MPI_SUCCESS;
}
