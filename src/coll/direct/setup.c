/* Making, mapping and ending a board. Its region holds a head with the seats and the smallest
 * areas, then room for each area at its largest, any shuttles, and the trays of each pair. They
 * take memory only as they are used, and address space only in the members that use them. */
#include <sys/resource.h>

#include "base/caches.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/direct/slate.h"
#include "coll/reduction.h"

/* Bounds the memory and the mappings of a program that keeps many communicators busy. */
enum { MOST_BOARDS = 64 };
static int boards;

/* Under a limit on address space, all boards together may come to map this fraction of it. */
enum { ADDRESS_SPACE_FRACTION = 16 };
static size_t promised_bytes;

/* All the trays that one member holds take at most TRAY_BUDGET. */
enum { LARGEST_TRAY = 32 << 10, TRAY_BUDGET = 2 << 20, LARGEST_AREA = 2 << 20 };
enum { LEAST_GROWN_AREA = KN_BOARD_DEPTH * KN_BOARD_LARGEST_ROUND };

enum { NUMBERS = (1 << (KN_NOTICE_TOPIC_BITS - KN_KIND_BITS)) / KN_BOARD_MOST_SEATS };

struct head {
    _Atomic int leavers;
    struct kn_slate slate;
    struct kn_seat seats[];
};

static size_t seats_bytes(int size)
{
    return kn_whole_pages(sizeof(struct head) + (size_t)size * sizeof(struct kn_seat));
}

static size_t head_bytes(int size)
{
    return seats_bytes(size) + (size_t)size * kn_whole_pages(KN_BOARD_SMALLEST_AREA);
}

static size_t tray_bytes(int size)
{
    size_t bytes = LARGEST_TRAY;
    while (bytes * KN_BOARD_TRAYS * (size_t)size > TRAY_BUDGET)
        bytes /= 2;
    return bytes;
}

static size_t pair_bytes(int size)
{
    return kn_whole_pages(tray_bytes(size) * 2 * KN_BOARD_TRAYS);
}

/* A shuttle gets the room of an area, so that one rule places both. */
static int buffer_count(int size)
{
    return size + (size == 2 ? KN_BOARD_SHUTTLES : 0);
}

static size_t buffer_offset(int size, size_t area_bytes, int buffer)
{
    return head_bytes(size) + (size_t)buffer * area_bytes;
}

/* Of the trays of the seats `low` and `high`. For 0 and the size, it is the region's end. */
static size_t pair_offset(int size, size_t area_bytes, int low, int high)
{
    return buffer_offset(size, area_bytes, buffer_count(size)) +
           (size_t)(high * (high - 1) / 2 + low) * pair_bytes(size);
}

static size_t region_bytes(int size, size_t area_bytes)
{
    return pair_offset(size, area_bytes, 0, size);
}

static size_t most_mapped(int size, size_t area_bytes)
{
    return buffer_offset(size, area_bytes, buffer_count(size)) +
           (size_t)(size - 1) * pair_bytes(size);
}

static bool can_afford(int size, size_t area_bytes)
{
    struct rlimit limit;
    return boards < MOST_BOARDS && getrlimit(RLIMIT_AS, &limit) == 0 &&
           promised_bytes + most_mapped(size, area_bytes) <=
               limit.rlim_cur / ADDRESS_SPACE_FRACTION;
}

static size_t choose_area_bytes(int size)
{
    size_t bytes = LEAST_GROWN_AREA;
    while (bytes <= kn_caches()->per_core && bytes < LARGEST_AREA && can_afford(size, 2 * bytes))
        bytes *= 2;
    return bytes;
}

/* A power of two. Few stay in the caches; many let a member do more in its turn on a CPU. */
static uint64_t notices(bool crowded)
{
    return crowded ? KN_BOARD_MOST_NOTICES : KN_BOARD_MOST_NOTICES / 4;
}

enum vote { HAS_MAPPED = 1, MAKES_EVERY_CALL = 2 };

/* The votes that all members give. */
static int common_votes(struct kn_plan *plan, const struct kn_team *node, int votes)
{
    const struct kn_reduction all = {kn_op_named(MPI_BAND), kn_type_named(MPI_INT), 1, &votes,
                                     &votes};
    kn_team_allreduce(plan, node, &all);
    return votes;
}

/* What the first member decides. */
struct offer {
    uint64_t name, area_bytes;
    uint32_t crowded, cpus;
    /* Filled in by all. */
    int64_t votes;
};

/* A larger one would not stay in a core's cache, which crowded members share with others. */
static size_t shuttle_bytes(int size, const struct offer *offer)
{
    if (size != 2)
        return 0;
    return offer->crowded ? KN_BOARD_LARGEST_ROUND : offer->area_bytes / 4;
}

/* Leaves `head` empty for all members if any of them cannot have it. */
static struct offer share_region(struct kn_comm *comm, const struct kn_team *node,
                                 struct kn_region *head)
{
    const int size = node->ranks.size;
    struct offer offer = {0};
    if (node->me == 0) {
        offer.crowded = kn_is_oversubscribed();
        offer.cpus = (uint32_t)KN_MAX(kn_node_cpus(), 1);
        offer.area_bytes = choose_area_bytes(size);
        if (can_afford(size, offer.area_bytes))
            kn_region_allocate(region_bytes(size, offer.area_bytes), &offer.name);
    }
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, KN_BLOCKING_FORM, KN_BOARD_SETUP, 0);
    kn_team_bcast(&plan, node, kn_data_bytes(&offer, sizeof offer), 0);
    if (offer.name && can_afford(size, offer.area_bytes))
        kn_region_attach(offer.name, head_bytes(size), head);
    if (offer.name)
        offer.votes = common_votes(&plan, node,
                                   (head->base ? HAS_MAPPED : 0) |
                                       (kn_front_end.has_lax_counts ? 0 : MAKES_EVERY_CALL));
    if (offer.name && !(offer.votes & HAS_MAPPED)) {
        kn_region_detach(head, false);
        if (node->me == 0)
            kn_region_free(offer.name, region_bytes(size, offer.area_bytes));
    }
    kn_plan_end(&plan);
    return offer;
}

struct kn_board *kn_board_create(struct kn_comm *comm, const struct kn_team *node)
{
    const int size = node->ranks.size;
    if (size < 2 || size > KN_BOARD_MOST_SEATS ||
        !kn_shm_reaches(kn_procs_at(&comm->base.peers, kn_team_rank(node, !node->me))))
        return NULL;
    struct kn_region region = {0};
    const struct offer offer = share_region(comm, node, &region);
    if (!region.base) {
        /* Messages serve instead. */
        kn_forget_fault();
        return NULL;
    }
    struct head *head = region.base;
    struct kn_board *board =
        kn_allocate(1, sizeof *board + (size_t)buffer_count(size) * sizeof *board->views);
    *board = (struct kn_board){.seats = head->seats,
                               .own = &head->seats[node->me],
                               .comm = comm,
                               .number_mask = offer.votes & MAKES_EVERY_CALL ? NUMBERS - 1 : 0,
                               .clear_call = 1,
                               .lead = notices(offer.crowded) - 1,
                               .size = size,
                               .me = node->me,
                               .crowded = offer.crowded,
                               .cpus = offer.cpus,
                               .area_bytes = offer.area_bytes,
                               .shuttles = size == 2 ? 1U << node->me : 0,
                               .shuttle_bytes = shuttle_bytes(size, &offer),
                               .tray_bytes = tray_bytes(size),
                               .slate = size == 2 && !offer.crowded ? &head->slate : NULL,
                               .team = node,
                               .head = region};
    char *area = (char *)head + seats_bytes(size);
    for (int seat = 0; seat < size; seat++, area += kn_whole_pages(KN_BOARD_SMALLEST_AREA))
        board->views[seat] = (struct kn_board_view){area, .buffer_bytes = KN_BOARD_SMALLEST_AREA};
    boards++;
    promised_bytes += most_mapped(size, offer.area_bytes);
    return board;
}

static char *map_part(const struct kn_board *board, size_t offset, size_t bytes)
{
    struct kn_region part;
    if (kn_region_attach(board->head.name + offset, bytes, &part) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
    return part.base;
}

static void unmap_part(char *base, size_t bytes)
{
    kn_region_detach(&(struct kn_region){base, bytes, 0}, false);
}

static void unmap_buffer(const struct kn_board_view *view)
{
    if (view->buffer_bytes > KN_BOARD_SMALLEST_AREA)
        unmap_part(view->buffer, view->buffer_bytes);
}

void kn_board_map_buffer(struct kn_board *board, int buffer, size_t bytes)
{
    struct kn_board_view *view = &board->views[buffer];
    unmap_buffer(view);
    view->buffer = map_part(board, buffer_offset(board->size, board->area_bytes, buffer), bytes);
    view->buffer_bytes = bytes;
}

void kn_board_map_trays(struct kn_board *board, int seat)
{
    const size_t offset = pair_offset(board->size, board->area_bytes, KN_MIN(seat, board->me),
                                      KN_MAX(seat, board->me));
    board->views[seat].trays = map_part(board, offset, pair_bytes(board->size));
}

void kn_board_destroy(struct kn_board *board)
{
    if (!board)
        return;
    const int size = board->size;
    for (int i = 0; i < buffer_count(size); i++) {
        unmap_buffer(&board->views[i]);
        unmap_part(board->views[i].trays, pair_bytes(size));
    }
    struct head *head = board->head.base;
    /* The last to leave frees the memory, after all the others' reading. */
    if (!kn_is_forked_child &&
        atomic_fetch_add_explicit(&head->leavers, 1, memory_order_acq_rel) == size - 1)
        kn_region_free(board->head.name, region_bytes(size, board->area_bytes));
    kn_region_detach(&board->head, false);
    boards--;
    promised_bytes -= most_mapped(size, board->area_bytes);
    free(board);
}
