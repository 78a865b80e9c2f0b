/* One addition to the word is in flight at a time. It carries all that has become due: grants,
 * releases and the flag. What it finds decides the next. */
#include "rma/fabric/lock_server.h"

#include "base/log.h"
#include "base/memory.h"
#include "rma/fabric/atomic_queue.h"
#include "rma/fabric/lock_word.h"
#include "wireup/wireup.h"

struct request {
    struct kn_link link;
    struct kn_peer *origin;
    uint64_t number;
    bool exclusive, is_overdue;
};

struct kn_lock_server {
    struct kn_win *win;
    struct kn_remote word;
    struct kn_atomic_queue atomics;
    /* Of the addition in flight: what it found, what it adds, and the requests that it grants. */
    uint64_t before, change;
    struct kn_list granted;
    /* For the next. */
    struct kn_list waiting;
    uint64_t released;
    bool is_flagged, must_look;
};

static void advance(struct kn_lock_server *server, uint64_t grants)
{
    if (server->atomics.updates)
        return;
    const bool has_waiters = server->waiting.first;
    server->change = grants - server->released;
    if (has_waiters != server->is_flagged)
        server->change += has_waiters ? KN_LOCK_QUEUED : -KN_LOCK_QUEUED;
    const bool is_due = grants || server->change || (has_waiters && server->must_look);
    server->released = 0;
    server->is_flagged = has_waiters;
    server->must_look = false;
    if (is_due)
        kn_atomic_queue_add_word(&server->atomics, server->change, NULL, &server->before);
}

/* Returns what they add to the word. A reader does not pass a waiting writer until it is overdue.
 */
static uint64_t choose_grants(struct kn_lock_server *server, uint64_t holders)
{
    uint64_t grants = 0;
    bool writer_waits = false;
    KN_LIST_FOR_EACH (link, &server->waiting) {
        const struct request *request = (struct request *)link;
        if ((holders + grants) & KN_LOCK_WRITER)
            break;
        if (request->exclusive ? holders + grants != 0 : writer_waits && !request->is_overdue) {
            writer_waits = true;
            continue;
        }
        grants += kn_lock_share(request->exclusive);
        kn_list_remove(&server->waiting, link);
        kn_list_append(&server->granted, link);
    }
    return grants;
}

static void addition_ended(struct kn_atomic_queue *atomics)
{
    struct kn_lock_server *server = KN_CONTAINER(atomics, struct kn_lock_server, atomics);
    const struct kn_win *win = server->win;
    KN_LIST_FOR_EACH (link, &server->granted) {
        struct request *request = (struct request *)link;
        struct kn_header header =
            kn_wire_header(KN_WIRE_ANSWER, win, (uint32_t)win->rank, request->number);
        kn_peer_send_copy(request->origin, &header, NULL);
        free(request);
    }
    server->granted = (struct kn_list){0};
    /* Only while it is flagged can the word not have gained a holder since. */
    const uint64_t word = server->before + server->change - server->released;
    advance(server, server->is_flagged ? choose_grants(server, word - KN_LOCK_QUEUED) : 0);
}

void kn_lock_server_look(struct kn_lock_server *server)
{
    server->must_look = true;
    advance(server, 0);
}

void kn_lock_server_request(struct kn_lock_server *server, struct kn_peer *origin, uint64_t number,
                            bool exclusive)
{
    struct request *request = KN_NEW(struct request);
    *request = (struct request){.origin = origin, .number = number, .exclusive = exclusive};
    kn_list_append(&server->waiting, &request->link);
    kn_lock_server_look(server);
}

void kn_lock_server_overdue(struct kn_lock_server *server, const struct kn_peer *origin)
{
    KN_LIST_FOR_EACH (link, &server->waiting) {
        struct request *request = (struct request *)link;
        request->is_overdue |= request->origin == origin;
    }
    kn_lock_server_look(server);
}

void kn_lock_server_release(struct kn_lock_server *server, bool exclusive)
{
    server->released += kn_lock_share(exclusive);
    advance(server, 0);
}

static void fail(struct kn_remote *word, const char *text)
{
    kn_fatal("the lock of a window has been lost: %s", text);
}

void kn_lock_server_open(struct kn_win *win, struct kn_fabric *fabric,
                         const struct kn_memory_region *region)
{
    struct kn_lock_server *server = win->lock_server = KN_NEW(struct kn_lock_server);
    server->win = win;
    server->atomics.remote = &server->word;
    server->atomics.on_idle = addition_ended;
    kn_remote_open(&server->word, fabric, kn_job.rank, region->key, fail);
}

void kn_lock_server_close(struct kn_win *win)
{
    struct kn_lock_server *server = win->lock_server;
    if (!server)
        return;
    KN_WAIT_UNTIL(!server->atomics.updates);
    KN_LIST_FOR_EACH (link, &server->waiting)
        free(link);
    kn_atomic_queue_close(&server->atomics, NULL);
    kn_remote_close(&server->word);
    free(server);
    win->lock_server = NULL;
}
