/* The soak program's windows and files. After an error a rank goes straight to freeing them. */
#pragma once

#include "fault/soak_team.h"

enum { INCREMENTS = 3 };

/* Each rank's part holds a counter, and then `bytes` for a message. */
struct window {
    MPI_Win win;
    char *message;
    int *counter;
    int seed, bytes;
};

enum { MESSAGE_START = 8 };

static bool put_to_next(struct team *team, const struct window *w)
{
    const struct ring ring = team->ring;
    MPI_Group origin = group_of_one(ring.comm, ring.previous);
    MPI_Group target = group_of_one(ring.comm, ring.next);
    bool by_fence = choose(team, 3);
    bool ok = by_fence ? SUCCEEDS(MPI_Win_fence(0, w->win))
                       : SUCCEEDS(MPI_Win_post(origin, 0, w->win)) &&
                             SUCCEEDS(MPI_Win_start(target, 0, w->win));
    ok = ok && SUCCEEDS(MPI_Put(payload(w->seed + ring.rank, w->bytes), w->bytes, MPI_BYTE,
                                ring.next, MESSAGE_START, w->bytes, MPI_BYTE, w->win));
    ok = ok && (by_fence ? SUCCEEDS(MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win))
                         : SUCCEEDS(MPI_Win_complete(w->win)) && SUCCEEDS(MPI_Win_wait(w->win)));
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    CHECK(!ok || !memcmp(w->message, payload(w->seed + ring.previous, w->bytes), w->bytes));
    return ok;
}

static bool get_back(const struct ring ring, const struct window *w)
{
    if (!SUCCEEDS(MPI_Win_lock(MPI_LOCK_SHARED, ring.next, 0, w->win)))
        return false;
    char *inbox = new_inbox(w->bytes);
    bool ok = SUCCEEDS(
        MPI_Get(inbox, w->bytes, MPI_BYTE, ring.next, MESSAGE_START, w->bytes, MPI_BYTE, w->win));
    ok &= SUCCEEDS(MPI_Win_unlock(ring.next, w->win));
    return SETTLE(ok, inbox, w->seed + ring.rank, w->bytes);
}

static bool increment_under_lock(int owner, MPI_Win win)
{
    if (!SUCCEEDS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, owner, 0, win)))
        return false;
    int value;
    bool ok = SUCCEEDS(MPI_Get(&value, 1, MPI_INT, owner, 0, 1, MPI_INT, win)) &&
              SUCCEEDS(MPI_Win_flush(owner, win));
    if (ok) {
        value++;
        ok = SUCCEEDS(MPI_Put(&value, 1, MPI_INT, owner, 0, 1, MPI_INT, win));
    }
    return SUCCEEDS(MPI_Win_unlock(owner, win)) && ok;
}

static bool increment_atomically(int owner, MPI_Win win)
{
    if (!SUCCEEDS(MPI_Win_lock_all(0, win)))
        return false;
    int one = 1, before;
    bool ok = SUCCEEDS(MPI_Fetch_and_op(&one, &before, MPI_INT, owner, 0, MPI_SUM, win));
    return SUCCEEDS(MPI_Win_unlock_all(win)) && ok;
}

static bool count_together(struct team *team, const struct window *w, bool ok)
{
    int owner = choose(team, team->ring.size);
    bool is_atomic = choose(team, 2);
    enter("window");
    for (int i = 0; ok && i < INCREMENTS; i++)
        ok = (is_atomic ? increment_atomically : increment_under_lock)(owner, w->win);
    if (!all_succeeded(team, ok))
        return false;
    if (team->ring.rank != owner)
        return true;
    if (!SUCCEEDS(MPI_Win_lock(MPI_LOCK_SHARED, owner, 0, w->win)))
        return false;
    CHECK_EQUAL(*w->counter, INCREMENTS * team->ring.size);
    return SUCCEEDS(MPI_Win_unlock(owner, w->win));
}

static bool use_window(struct team *team)
{
    const struct ring ring = team->ring;
    struct window w = {.seed = choose(team, SEEDS), .bytes = choose_bytes(team, MOST_BYTES / 2)};
    int size = MESSAGE_START + w.bytes;
    char *own = choose(team, 2) ? new_inbox(size) : NULL, *memory = own;
    enter("window");
    bool exists =
        SUCCEEDS(own ? MPI_Win_create(own, size, 1, MPI_INFO_NULL, ring.comm, &w.win)
                     : MPI_Win_allocate(size, 1, MPI_INFO_NULL, ring.comm, &memory, &w.win));
    if (exists) {
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        w.counter = (int *)memory;
        w.message = memory + MESSAGE_START;
        *w.counter = 0;
    }
    bool ok = all_succeeded(team, exists && put_to_next(team, &w));
    ok = ok && count_together(team, &w, get_back(ring, &w));
    show_phase("window");
    if (exists) {
        ok &= SUCCEEDS(MPI_Win_free(&w.win));
        CHECK(w.win == MPI_WIN_NULL);
    }
    return own ? release(ok, own, size) : ok;
}

static bool write_own_block(struct team *team, MPI_File file, const char *block, int bytes)
{
    MPI_Offset offset = (MPI_Offset)team->ring.rank * bytes;
    MPI_Request request;
    switch (choose(team, 4)) {
    case 0:
        return SUCCEEDS(MPI_File_write_at(file, offset, block, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    case 1:
        return SUCCEEDS(MPI_File_write_ordered(file, block, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    case 2:
        return SUCCEEDS(MPI_File_iwrite_at_all(file, offset, block, bytes, MPI_BYTE, &request)) &&
               SUCCEEDS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    default:
        return SUCCEEDS(
            MPI_File_write_at_all(file, offset, block, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    }
}

/* All ranks are on one machine, so a write is seen by all without MPI_File_sync, which is slow. */
static bool use_file(struct team *team)
{
    const struct ring ring = team->ring;
    int seed = choose(team, SEEDS), bytes = choose_bytes(team, MOST_BYTES / 16);
    char name[sizeof team->name + 32];
    sprintf(name, "file.%d.%s.%d", team->pids[0], team->name, team->agreements);
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_cb_write", choose(team, 2) ? "enable" : "automatic");
    MPI_File file;
    enter("file");
    bool is_open =
        SUCCEEDS(MPI_File_open(ring.comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file));
    MPI_Info_free(&hints);

    bool ok = is_open && write_own_block(team, file, payload(seed + ring.rank, bytes), bytes);
    if (ok) {
        char *inbox = new_inbox(bytes);
        ok = SETTLE(SUCCEEDS(MPI_File_read_at(file, (MPI_Offset)ring.rank * bytes, inbox, bytes,
                                              MPI_BYTE, MPI_STATUS_IGNORE)),
                    inbox, seed + ring.rank, bytes);
    }
    ok = all_succeeded(team, ok);
    enter("file");
    if (ok) {
        char *inbox = new_inbox(bytes);
        ok = SETTLE(SUCCEEDS(MPI_File_read_at_all(file, (MPI_Offset)ring.next * bytes, inbox, bytes,
                                                  MPI_BYTE, MPI_STATUS_IGNORE)),
                    inbox, seed + ring.next, bytes);
    }
    if (is_open) {
        ok &= SUCCEEDS(MPI_File_close(&file));
        CHECK(file == MPI_FILE_NULL);
    }
    return ok;
}
