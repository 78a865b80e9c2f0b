#include "launcher/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "launcher/state.h"

enum {
    MOST_PIECE_BYTES = 1 << 16,
    LEAST_PIECE_BYTES = 1 << 12,
    BYTES_UNDER_WAY = 1 << 24, /* for all ranks together, unless the pieces are the smallest */
    SPOOL_BYTES = 1 << 30,     /* the spool is a ring of this size */
    STALL_MINUTES = 10,
};

struct kn_input_reader {
    uint64_t taken;
    uint32_t agent;
    bool is_open;
};

void kn_input_start(struct kn_launcher *launcher, struct kn_world *world)
{
    const struct kn_readers readers = kn_world_readers(world);
    /* A rank that holds the descriptor itself takes no more input than it reads. A terminal has
     * to be read from the foreground, where only the launcher is. */
    world->input_is_inherited =
        readers.count == 1 && !isatty(STDIN_FILENO) &&
        kn_agents_get(launcher, world->agent_of_rank[readers.lowest])->is_forked;
    if (!readers.count || world->input_is_inherited)
        return;
    struct kn_input *input = &launcher->input;
    input->rank_count = world->size;
    input->readers = kn_pool_alloc(world->size, sizeof *input->readers);
    for (uint32_t rank = 0; rank < world->size; rank++)
        input->readers[rank] = (struct kn_input_reader){.agent = world->agent_of_rank[rank],
                                                        .is_open = readers.has_rank[rank]};
    input->waiting = kn_pool_alloc(readers.count, sizeof *input->waiting);
    input->is_shared = readers.count > 1;
    input->piece_bytes =
        KN_MIN(KN_MAX(BYTES_UNDER_WAY / readers.count, LEAST_PIECE_BYTES), MOST_PIECE_BYTES);
    /* A file of /proc claims to be empty, and may change between two reads. */
    struct stat status;
    bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) && status.st_size;
    input->start = is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
}

static void send_piece(struct kn_launcher *launcher, uint32_t rank, struct kn_view piece)
{
    struct kn_input_reader *reader = &launcher->input.readers[rank];
    reader->taken += piece.size;
    kn_tree_send(&launcher->tree,
                 &(struct kn_control_message){
                     .type = KN_ORDER_INPUT, .agent = reader->agent, .rank = rank, .body = piece});
}

static const char *spool_folder(void)
{
    return kn_env("TMPDIR") ?: "/tmp";
}

static bool needs_spool(const struct kn_input *input)
{
    return input->is_shared && input->start < 0;
}

/* What lies in a row in the spool from that position on, up to a piece. */
static size_t piece_at(const struct kn_input *input, uint64_t position)
{
    return (size_t)KN_MIN(input->piece_bytes, SPOOL_BYTES - position % SPOOL_BYTES);
}

static bool write_spool(struct kn_input *input, struct kn_view bytes)
{
    if (!input->spool) {
        char *path = kn_pool_format("%s/koine-input-XXXXXX", spool_folder());
        input->spool = mkostemp(path, O_CLOEXEC);
        if (input->spool < 0)
            return false;
        unlink(path);
    }
    errno = ENOSPC;
    return pwrite(input->spool, bytes.data, bytes.size, (off_t)(input->read_bytes % SPOOL_BYTES)) ==
           (ssize_t)bytes.size;
}

static void await_input(struct kn_launcher *launcher);

static void try_again(struct kn_timer *timer)
{
    await_input(KN_CONTAINER(timer, struct kn_launcher, input.retry));
}

static void read_input(struct kn_watch *watch)
{
    struct kn_launcher *launcher = KN_CONTAINER(watch, struct kn_launcher, input.watch);
    struct kn_input *input = &launcher->input;
    char piece[MOST_PIECE_BYTES];
    kn_monitor_stop(watch);
    ssize_t size = read(STDIN_FILENO, piece, piece_at(input, input->read_bytes));
    /* A job in the background may not read its terminal, but may come to the foreground. */
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO)))) {
        kn_timer_start(&input->retry, 100 * KN_MILLISECOND, try_again);
        return;
    }
    const struct kn_view bytes = {piece, (size_t)KN_MAX(size, 0)};
    if (bytes.size && needs_spool(input) && !write_spool(input, bytes)) {
        kn_ending_fail(launcher, EXIT_FAILURE,
                       kn_pool_format("cannot keep standard input for several ranks in %s: %s; "
                                      "TMPDIR can name another folder",
                                      spool_folder(), strerror(errno)));
        return;
    }
    input->read_bytes += bytes.size;
    input->has_ended = !bytes.size;
    while (input->waiting_count)
        send_piece(launcher, input->waiting[--input->waiting_count], bytes);
}

/* There is one as long as any rank waits. */
static uint32_t slowest_rank(const struct kn_input *input)
{
    uint32_t slowest = input->waiting[0];
    for (uint32_t rank = 0; rank < input->rank_count; rank++)
        if (input->readers[rank].is_open &&
            input->readers[rank].taken < input->readers[slowest].taken)
            slowest = rank;
    return slowest;
}

static bool is_spool_full(struct kn_input *input)
{
    const uint64_t end = input->read_bytes + input->piece_bytes;
    if (needs_spool(input) && end - input->least_taken > SPOOL_BYTES)
        input->least_taken = input->readers[slowest_rank(input)].taken;
    return needs_spool(input) && end - input->least_taken > SPOOL_BYTES;
}

static void fail_on_stall(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, input.stall);
    kn_ending_fail(
        launcher, EXIT_FAILURE,
        kn_pool_format(
            "rank %u has left %d GiB of standard input unread for %d minutes, while others wait "
            "for more; leave it out of -stdin, or redirect input from a file",
            slowest_rank(&launcher->input), SPOOL_BYTES >> 30, STALL_MINUTES));
}

static void await_input(struct kn_launcher *launcher)
{
    struct kn_input *input = &launcher->input;
    if (!input->waiting_count)
        return;
    if (is_spool_full(input)) {
        kn_timer_start(&input->stall, STALL_MINUTES * 60 * KN_SECOND, fail_on_stall);
        return;
    }
    kn_timer_stop(&input->stall);
    input->watch.fd = STDIN_FILENO;
    input->watch.ready = read_input;
    if (!kn_monitor_start(&input->watch))
        read_input(&input->watch);
}

static void send_earlier_piece(struct kn_launcher *launcher, uint32_t rank)
{
    const struct kn_input *input = &launcher->input;
    const uint64_t taken = input->readers[rank].taken;
    char piece[MOST_PIECE_BYTES];
    size_t wanted = (size_t)KN_MIN(piece_at(input, taken), input->read_bytes - taken);
    ssize_t size = needs_spool(input)
                       ? pread(input->spool, piece, wanted, (off_t)(taken % SPOOL_BYTES))
                       : pread(STDIN_FILENO, piece, wanted, input->start + (off_t)taken);
    if (size > 0)
        send_piece(launcher, rank, (struct kn_view){piece, (size_t)size});
    else
        kn_ending_fail(launcher, EXIT_FAILURE,
                       kn_pool_format("cannot read standard input again for rank %u: %s", rank,
                                      size ? strerror(errno) : "the file has become shorter"));
}

void kn_input_on_request(struct kn_launcher *launcher, const struct kn_control_message *report)
{
    struct kn_input *input = &launcher->input;
    struct kn_input_reader *reader = &input->readers[report->rank];
    if (!report->value)
        reader->is_open = false;
    else if (reader->taken < input->read_bytes)
        send_earlier_piece(launcher, report->rank);
    else if (input->has_ended)
        send_piece(launcher, report->rank, (struct kn_view){0});
    else
        input->waiting[input->waiting_count++] = report->rank;
    await_input(launcher);
}

void kn_input_close_readers(struct kn_launcher *launcher, uint32_t agent)
{
    struct kn_input *input = &launcher->input;
    for (uint32_t rank = 0; rank < input->rank_count; rank++)
        input->readers[rank].is_open &= input->readers[rank].agent != agent;
    await_input(launcher);
}
