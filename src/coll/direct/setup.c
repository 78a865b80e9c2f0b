/* Making and ending a board. Its region holds a head, the areas, any shuttles and the trays; they
 * take memory only as they are used. */
#include <unistd.h>

#include "base/caches.h"
#include "base/error.h"
#include "base/memory.h"
#include "coll/direct/slate.h"
#include "coll/reduction.h"

/* Bounds the memory and the mappings of a program that keeps many communicators busy. */
enum { MOST_BOARDS = 64 };
static int boards;

/* All the trays that one member holds take at most TRAY_BUDGET. */
enum { LARGEST_TRAY = 32 << 10, TRAY_BUDGET = 2 << 20, LARGEST_AREA = 2 << 20 };

struct head {
    _Atomic int leavers;
    struct kn_slate slate;
    struct kn_seat seats[];
};

static size_t head_bytes(int size)
{
    return KN_ROUND_UP(sizeof(struct head) + (size_t)size * sizeof(struct kn_seat),
                       (size_t)getpagesize());
}

static size_t area_bytes(void)
{
    size_t bytes = (size_t)KN_BOARD_DEPTH * KN_BOARD_LARGEST_ROUND;
    while (bytes <= kn_caches()->per_core && bytes < LARGEST_AREA)
        bytes *= 2;
    return bytes;
}

/* A power of two. Few stay in the caches; many let a member do more in its turn on a CPU. */
static uint64_t notices(bool crowded)
{
    return crowded ? KN_BOARD_MOST_NOTICES : KN_BOARD_MOST_NOTICES / 4;
}

static size_t tray_bytes(int size)
{
    size_t bytes = LARGEST_TRAY;
    while (bytes * KN_BOARD_TRAYS * (size_t)size > TRAY_BUDGET)
        bytes /= 2;
    return bytes;
}

static bool all_agree(struct kn_plan *plan, const struct kn_team *node, bool mine)
{
    int vote = mine;
    const struct kn_reduction all = {kn_op_named(MPI_LAND), kn_type_named(MPI_INT), 1, &vote,
                                     &vote};
    kn_team_allreduce(plan, node, &all);
    return vote;
}

/* What the first member decides. */
struct offer {
    uint64_t name, area_bytes;
    uint32_t crowded, cpus;
};

/* A larger one would not stay in a core's cache, which crowded members share with others. */
static size_t shuttle_bytes(int size, const struct offer *offer)
{
    if (size != 2)
        return 0;
    return offer->crowded ? KN_BOARD_LARGEST_ROUND : offer->area_bytes / 4;
}

static size_t bytes_before_trays(int size, const struct offer *offer)
{
    return head_bytes(size) + (size_t)size * offer->area_bytes +
           KN_BOARD_SHUTTLES * shuttle_bytes(size, offer);
}

static size_t region_bytes(int size, const struct offer *offer)
{
    return bytes_before_trays(size, offer) +
           (size_t)size * (size_t)size * KN_BOARD_TRAYS * tray_bytes(size);
}

/* Leaves `region` empty for all members if any of them cannot have it. */
static struct offer share_region(struct kn_comm *comm, const struct kn_team *node, bool willing,
                                 struct kn_region *region)
{
    struct offer offer = {0};
    if (node->me == 0 && willing) {
        offer.crowded = kn_is_crowded();
        offer.cpus = (uint32_t)KN_MAX(kn_node_cpus(), 1);
        offer.area_bytes = area_bytes();
        kn_region_create_sparse(region_bytes(node->ranks.size, &offer), region);
        offer.name = region->name;
    }
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, KN_BLOCKING_FORM, KN_BOARD_SETUP, 0);
    kn_team_bcast(&plan, node, kn_data_bytes(&offer, sizeof offer), 0);
    if (node->me != 0 && willing && offer.name)
        kn_region_attach(offer.name, region_bytes(node->ranks.size, &offer), region);
    if (offer.name && !all_agree(&plan, node, region->base))
        kn_region_detach(region, node->me == 0);
    kn_plan_end(&plan);
    return offer;
}

struct kn_board *kn_board_create(struct kn_comm *comm, const struct kn_team *node)
{
    const int size = node->ranks.size;
    if (size < 2 || size > KN_BOARD_MOST_SEATS ||
        !kn_shm_reaches(kn_procs_at(&comm->channel.peers, kn_team_rank(node, !node->me))))
        return NULL;
    struct kn_region region = {0};
    const struct offer offer = share_region(comm, node, boards < MOST_BOARDS, &region);
    if (!region.base) {
        /* Messages serve instead. */
        kn_forget_fault();
        return NULL;
    }
    struct head *head = region.base;
    struct kn_board *board = KN_NEW(struct kn_board);
    *board = (struct kn_board){.seats = head->seats,
                               .own = &head->seats[node->me],
                               .clear_call = 1,
                               .lead = notices(offer.crowded) - 1,
                               .size = size,
                               .me = node->me,
                               .crowded = offer.crowded,
                               .cpus = offer.cpus,
                               .areas = (char *)head + head_bytes(size),
                               .area_bytes = offer.area_bytes,
                               .shuttles = size == 2 ? 1U << node->me : 0,
                               .shuttle_bytes = shuttle_bytes(size, &offer),
                               .trays = (char *)head + bytes_before_trays(size, &offer),
                               .tray_bytes = tray_bytes(size),
                               .slate = size == 2 && !offer.crowded ? &head->slate : NULL,
                               .team = node,
                               .region = region};
    boards++;
    return board;
}

void kn_board_destroy(struct kn_board *board)
{
    if (!board)
        return;
    struct head *head = board->region.base;
    /* The last to leave frees the memory, after all the others' reading. */
    int earlier = atomic_fetch_add_explicit(&head->leavers, 1, memory_order_acq_rel);
    kn_region_detach(&board->region, earlier == board->size - 1);
    boards--;
    free(board);
}
