/* Lies over the stand-in for UCX. It counts puts and atomics, keeps each atomic back for a few
 * polls, and then lets the newest go first. STANDIN_ATOMICS plants a fault: every atomic is "lost",
 * "refused", or "wrong", which makes it a swap. */
#include "atomics.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define BELOW(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { MOST_EPS = 1024, POLLS_PER_RELEASE = 5 };

struct standin_atomics standin_atomics;

struct kept {
    struct kept *older;
    ucp_ep_h ep;
    ucp_atomic_op_t operation;
    const void *operand;
    uint64_t address;
    ucp_rkey_h key;
    ucp_request_param_t parameters;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    ucp_ep_h ep;
    ucp_worker_h worker;
} eps[MOST_EPS];
static int ep_count;
static struct kept *newest;
/* Stands for the request of each atomic that is kept back. */
static char request;

static bool is_fault(const char *name)
{
    return strcmp(getenv("STANDIN_ATOMICS") ?: "", name) == 0;
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *parameters, ucp_ep_h *ep)
{
    ucs_status_t status = BELOW(ucp_ep_create)(worker, parameters, ep);
    pthread_mutex_lock(&mutex);
    eps[ep_count].ep = *ep;
    eps[ep_count++].worker = worker;
    pthread_mutex_unlock(&mutex);
    return status;
}

void ucp_request_free(void *given)
{
    if (given != &request)
        BELOW(ucp_request_free)(given);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t operation, const void *operand,
                                   size_t count, uint64_t address, ucp_rkey_h key,
                                   const ucp_request_param_t *parameters)
{
    standin_atomics.started++;
    if (is_fault("refused"))
        return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
    if (is_fault("lost"))
        return &request;
    struct kept *kept = malloc(sizeof *kept);
    pthread_mutex_lock(&mutex);
    *kept = (struct kept){newest,     ep,      is_fault("wrong") ? UCP_ATOMIC_OP_SWAP : operation,
                          operand,    address, key,
                          *parameters};
    newest = kept;
    standin_atomics.kept++;
    pthread_mutex_unlock(&mutex);
    return &request;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *parameters)
{
    standin_atomics.puts++;
    return BELOW(ucp_put_nbx)(ep, buffer, count, address, key, parameters);
}

static ucp_worker_h worker_of(ucp_ep_h ep)
{
    int i = ep_count - 1;
    while (eps[i].ep != ep)
        i--;
    return eps[i].worker;
}

static struct kept *take_newest(ucp_worker_h worker)
{
    pthread_mutex_lock(&mutex);
    struct kept **place = &newest;
    while (*place && worker_of((*place)->ep) != worker)
        place = &(*place)->older;
    struct kept *kept = *place;
    if (kept) {
        *place = kept->older;
        standin_atomics.kept--;
    }
    pthread_mutex_unlock(&mutex);
    return kept;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    static _Thread_local unsigned polls;
    unsigned events = BELOW(ucp_worker_progress)(worker);
    if (standin_atomics.is_paused || ++polls % POLLS_PER_RELEASE)
        return events;
    for (struct kept *kept; (kept = take_newest(worker)); free(kept), events++) {
        ucs_status_ptr_t result =
            BELOW(ucp_atomic_op_nbx)(kept->ep, kept->operation, kept->operand, 1, kept->address,
                                     kept->key, &kept->parameters);
        if (!UCS_PTR_IS_PTR(result))
            kept->parameters.cb.send(&request, UCS_PTR_STATUS(result), kept->parameters.user_data);
    }
    return events;
}
