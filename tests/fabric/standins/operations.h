/* Appends a line to the file STANDIN_OPERATIONS for each read, with its rail and length, and for
 * each tagged receive of a long message. Writes complete before they have arrived, as on iWARP. The
 * rail STANDIN_DEAD_RAIL never connects. It is for a process with one worker. */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static struct fi_ops_domain real_domain, watched_domain;
static struct fi_ops_msg real_msg, watched_msg;
static struct fi_ops_rma real_rma, watched_rma;
static struct fi_ops_tagged real_tagged, watched_tagged;
static struct fid_ep *rails[16];
static int rail_count;

static inline int rail_of(const struct fid_ep *ep)
{
    int rail = 0;
    while (rails[rail] != ep)
        rail++;
    return rail;
}

static inline ssize_t record(ssize_t result, const char *name, struct fid_ep *ep, size_t bytes)
{
    FILE *file = result ? NULL : fopen(getenv("STANDIN_OPERATIONS"), "a");
    if (file) {
        fprintf(file, "%s %d %zu\n", name, rail_of(ep), bytes);
        fclose(file);
    }
    return result;
}

static inline ssize_t watch_send(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    bool is_dead = rail_of(ep) == atoi(getenv("STANDIN_DEAD_RAIL") ?: "-1");
    return is_dead ? -FI_EAGAIN : real_msg.sendmsg(ep, message, flags);
}

static inline ssize_t watch_read(struct fid_ep *ep, const struct fi_msg_rma *message,
                                 uint64_t flags)
{
    return record(real_rma.readmsg(ep, message, flags), "read", ep, message->rma_iov->len);
}

static inline ssize_t watch_write(struct fid_ep *ep, const struct fi_msg_rma *message,
                                  uint64_t flags)
{
    return real_rma.writemsg(ep, message, flags & ~FI_DELIVERY_COMPLETE);
}

static inline ssize_t watch_tagged(struct fid_ep *ep, void *to, size_t bytes, void *descriptor,
                                   fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    ssize_t result = real_tagged.recv(ep, to, bytes, descriptor, source, tag, ignore, context);
    return tag ? record(result, "tagged", ep, bytes) : result;
}

static inline int watch_endpoint(struct fid_domain *domain, struct fi_info *info,
                                 struct fid_ep **ep, void *context)
{
    int result = real_domain.endpoint(domain, info, ep, context);
    if (result)
        return result;
    rails[rail_count++] = *ep;
    real_msg = watched_msg = *(*ep)->msg;
    real_rma = watched_rma = *(*ep)->rma;
    real_tagged = watched_tagged = *(*ep)->tagged;
    watched_msg.sendmsg = watch_send;
    watched_rma.readmsg = watch_read;
    watched_rma.writemsg = watch_write;
    watched_tagged.recv = watch_tagged;
    (*ep)->msg = &watched_msg;
    (*ep)->rma = &watched_rma;
    (*ep)->tagged = &watched_tagged;
    return 0;
}

static inline void watch_operations(struct fid_domain *domain)
{
    real_domain = watched_domain = *domain->ops;
    watched_domain.endpoint = watch_endpoint;
    domain->ops = &watched_domain;
}
