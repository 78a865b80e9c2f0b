#include "transport/fabric/watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "transport/fabric/link.h"
#include "wireup/stream.h"

struct watch {
    struct kn_link among_watches;
    struct kn_fabric_link *link;
    /* Counted in pings, since this rank sends none while it computes. */
    int64_t seconds_left;
    uint64_t pongs_before;
    bool has_pinged;
    char *suspicion;
};

static struct kn_list watches;
static int64_t next_ping;

void kn_fabric_watch(struct kn_peer *peer, int64_t seconds, const char *suspicion)
{
    struct watch *watch = KN_NEW(struct watch);
    *watch = (struct watch){
        .link = peer->link, .seconds_left = seconds, .suspicion = kn_copy_string(suspicion)};
    watch->pongs_before = watch->link->pongs;
    kn_list_append(&watches, &watch->among_watches);
    /* If the peer has only finalized, this process is about to finish too. */
    next_ping = kn_running_time() + KN_SECOND;
}

void kn_fabric_watches_tend(int64_t now)
{
    if (!watches.first || now < next_ping)
        return;
    next_ping = now + KN_SECOND;
    KN_LIST_FOR_EACH (item, &watches) {
        struct watch *watch = KN_CONTAINER(item, struct watch, among_watches);
        struct kn_fabric_link *link = watch->link;
        if (link->heard_goodbye)
            continue;
        if (link->pongs != watch->pongs_before)
            watch->seconds_left = 0;
        if (watch->seconds_left && !--watch->seconds_left)
            kn_fatal("%s. It does not answer over %s either", watch->suspicion,
                     link->fabric->transport.name);
        /* A peer that is stopped must not use up the flights. */
        if (!link->flights || !watch->has_pinged)
            watch->has_pinged |= kn_fabric_signal(link, KN_FRAME_PING, 0);
        link->said_ping |= watch->has_pinged;
    }
}
