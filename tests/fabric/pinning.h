/* Plays a NIC for the registration cache. A registration is a pipe that holds the buffer's pages by
 * vmsplice, so like a NIC it goes on reading those pages whatever is mapped there later. */
#pragma once

#include <sys/uio.h>

#include "fabric/remappings.h"
#include "transport/fabric/registration_cache.h"

enum {
    SENDING = KN_ACCESS_READ | KN_ACCESS_REMOTE_READ,
    RECEIVING = KN_ACCESS_WRITE,
    /* MADV_POPULATE_WRITE, which older headers lack. */
    POPULATE_WRITE = 23,
};

struct nic {
    struct kn_registration_cache *cache;
    int registrations, live, trim_requests;
    /* The limit is 0 if there is none. */
    size_t pinned, limit;
    /* Whether it holds no pages, and only counts. */
    bool only_counts;
    /* It does that to each range that it registers. */
    void (*on_register)(struct kn_registration *registration);
};

static inline void open_pipe(int ends[2], size_t bytes)
{
    CHECK(pipe2(ends, O_CLOEXEC) == 0);
    CHECK(fcntl(ends[0], F_SETPIPE_SZ, (int)bytes) >= 0);
}

static inline bool pin(void *owner, struct kn_registration *registration)
{
    struct nic *nic = owner;
    if (nic->limit && nic->pinned + registration->bytes > nic->limit)
        return false;
    /* As the kernel does for a NIC, it takes pages for writing as a write would. */
    if (registration->access & KN_ACCESS_WRITE &&
        madvise(registration->base, registration->bytes, POPULATE_WRITE) != 0)
        return false;
    if (!nic->only_counts) {
        int ends[2];
        open_pipe(ends, registration->bytes);
        const struct iovec pages = {registration->base, registration->bytes};
        CHECK_EQUAL(vmsplice(ends[1], &pages, 1, 0), registration->bytes);
        close(ends[1]);
        registration->handle = (void *)(intptr_t)ends[0];
    }
    if (nic->on_register)
        nic->on_register(registration);
    nic->registrations++;
    nic->live++;
    nic->pinned += registration->bytes;
    return true;
}

static inline void unpin(void *owner, struct kn_registration *registration)
{
    struct nic *nic = owner;
    if (!nic->only_counts)
        CHECK(close((int)(intptr_t)registration->handle) == 0);
    nic->live--;
    nic->pinned -= registration->bytes;
}

/* Whether the NIC finds there what the processor does. */
static inline bool reads_alike(const struct kn_registration *registration, const char *base,
                               size_t bytes)
{
    CHECK(registration->base <= base && base + bytes <= registration->base + registration->bytes);
    int copy[2];
    open_pipe(copy, registration->bytes);
    CHECK_EQUAL(tee((int)(intptr_t)registration->handle, copy[1], registration->bytes, 0),
                registration->bytes);
    bool is_alike = true;
    char block[4096];
    for (const char *at = registration->base; at < base + bytes; at += sizeof block) {
        CHECK_EQUAL(read(copy[0], block, sizeof block), sizeof block);
        const char *from = KN_MAX(at, base), *to = KN_MIN(at + sizeof block, base + bytes);
        is_alike &= from >= to || memcmp(block + (from - at), from, (size_t)(to - from)) == 0;
    }
    close(copy[0]);
    close(copy[1]);
    return is_alike;
}
