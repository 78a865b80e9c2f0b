#include "io/hints.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/log.h"
#include "coll/state.h"
#include "comm/memory_kinds.h"
#include "create/bytes.h"
#include "io/file.h"
#include "io/ignore_case.h"

enum {
    LARGEST_NUMBER = 1 << 30,
    MOST_AGGREGATORS_ON_ONE_NODE = 8,
    LARGEST_BUFFERED_STRIPE = 128 << 20
};

static const char *const choices[] = {"automatic", "enable", "disable", NULL};
static const char *const switches[] = {"false", "true", NULL};

#define AT(member) offsetof(struct kn_hints, member)

/* The value is the place of a word in `words`, or without them a positive number. */
static const struct row {
    const char *key;
    size_t at;
    const char *const *words;
} rows[] = {
    {"collective_buffering", AT(buffering), switches},
    {"cb_buffer_size", AT(cb_buffer_size), NULL},
    {"cb_nodes", AT(aggregators), NULL},
    {"romio_cb_read", AT(collective[false]), choices},
    {"romio_cb_write", AT(collective[true]), choices},
    {"romio_ds_read", AT(sieves[false]), choices},
    {"romio_ds_write", AT(sieves[true]), choices},
    {"ind_rd_buffer_size", AT(sieve_bytes[false]), NULL},
    {"ind_wr_buffer_size", AT(sieve_bytes[true]), NULL},
    {"koine_sync_on_close", AT(syncs_on_close), switches},
    {"koine_unique_open", AT(unique), switches},
};

static long long *value_of(struct kn_hints *hints, const struct row *row)
{
    return (long long *)((char *)hints + row->at);
}

/* A hint that makes no sense must not stop a program that runs elsewhere. */
static long long read_number(const char *key, const char *text, int base, long long fallback)
{
    char *end;
    long long number = strtoll(text, &end, base);
    if (number > 0 && !end[strspn(end, " ")])
        return KN_MIN(number, LARGEST_NUMBER);
    kn_warn("the file hint %s is \"%.64s\", which is no positive number; it is ignored", key, text);
    return fallback;
}

static long long read_word(const struct row *row, const char *text, long long fallback)
{
    for (int i = 0; row->words[i]; i++)
        if (kn_is_word(text, row->words[i]))
            return i;
    kn_warn("the file hint %s is \"%.64s\", which is no word such as \"%s\"; it is ignored",
            row->key, text, row->words[1]);
    return fallback;
}

static long long number_of(const struct kn_info *info, const char *key, int base,
                           long long fallback)
{
    const char *text = kn_info_find(info, key);
    return text ? read_number(key, text, base, fallback) : fallback;
}

/* As for lfs setstripe, a count of -1 is all targets, and 0 is the default. */
static long long striping_hint(const struct kn_info *info, const char *key, bool may_be_all)
{
    const char *text = kn_info_find(info, key);
    if (text && may_be_all && kn_is_word(text, "-1"))
        return KN_ALL_TARGETS;
    return text && kn_is_word(text, "0") ? 0 : number_of(info, key, 10, 0);
}

struct kn_new_file kn_hints_for_new_file(const struct kn_info *info)
{
    return (struct kn_new_file){
        .permissions = (int)number_of(info, "file_perm", 8, 0666) & 0777,
        .striping = {striping_hint(info, "striping_factor", true),
                     striping_hint(info, "striping_unit", false)},
    };
}

/* The bytes that could be moved in the time that one more system call takes. */
static size_t together_below(const struct kn_file *file, bool writing)
{
    enum kn_choice choice = file->hints.sieves[writing];
    size_t call_cost = file->disk_info.storage == KN_LOCAL_STORAGE ? 4 << 10 : 128 << 10;
    return choice == KN_AUTOMATIC ? call_cost : choice == KN_ENABLE ? SIZE_MAX : 0;
}

/* A sieved write undoes any write to its gaps that does not wait for its lock, and nothing shows
 * whether another open, program or mount would. So only the file's sole writers may sieve. */
static bool wants_sieved_writes(const struct kn_file *file)
{
    enum kn_choice choice = file->hints.sieves[true];
    if (!file->hints.unique || file->amode & MPI_MODE_RDONLY)
        return false;
    /* FUSE may hide that another node has made the file longer, and the gaps would read as zeros.
     */
    if (file->disk_info.is_fuse && kn_hierarchy_of(file->comm)->nodes > 1)
        return false;
    /* On coherent storage, locking every write may cost more than sieving saves. */
    return file->disk_info.storage == KN_CACHING_STORAGE
               ? choice != KN_DISABLE
               : file->disk_info.storage == KN_COHERENT_STORAGE && choice == KN_ENABLE;
}

static int choose_policies(struct kn_file *file)
{
    struct kn_disk *disk = &file->disk;
    bool sieves = wants_sieved_writes(file);
    if (sieves)
        KN_TRY(kn_file_prepare_locks(file, &sieves));
    bool caches = disk->storage == KN_CACHING_STORAGE && !(file->amode & MPI_MODE_RDONLY);
    bool one_node = kn_hierarchy_of(file->comm)->nodes == 1;
    disk->policies[false] = (struct kn_disk_policy){
        .together_below = together_below(file, false),
        .buffer_bytes = file->hints.sieve_bytes[false],
        /* Even a rank's own bytes may have been written by an aggregator on another node. */
        .direct = caches && !one_node,
    };
    bool together = disk->readable && (sieves || disk->storage == KN_LOCAL_STORAGE);
    disk->policies[true] = (struct kn_disk_policy){
        .together_below = together ? together_below(file, true) : 0,
        .buffer_bytes = file->hints.sieve_bytes[true],
        .locks = sieves,
        .direct = caches && !(one_node && file->hints.unique),
    };
    return MPI_SUCCESS;
}

static int take_hints(struct kn_file *file, const struct kn_info *info, long long unit,
                      bool opening)
{
    /* A broadcast that fails leaves anything in it. */
    struct kn_hints copy = file->hints, *hints = &copy;
    long long was_unique = hints->unique;
    for (const struct row *row = rows; row < rows + KN_LENGTH(rows); row++) {
        const char *text = kn_file_is_rank_0(file) ? kn_info_find(info, row->key) : NULL;
        long long *value = value_of(hints, row);
        if (text)
            *value =
                row->words ? read_word(row, text, *value) : read_number(row->key, text, 10, *value);
    }
    /* Where the stripes are not known, the program may know them. */
    if (kn_file_is_rank_0(file) && !hints->striping.unit)
        hints->alignment = unit ?: hints->alignment;
    /* It is fixed from the start, since it lets writes wait in the client's cache. */
    hints->unique = opening ? hints->unique || file->amode & MPI_MODE_UNIQUE_OPEN : was_unique;
    hints->aggregators = KN_MIN(hints->aggregators, file->comm->base.peers.size);
    KN_TRY(kn_bcast_bytes(hints, sizeof *hints, 0, file->comm));
    file->hints = copy;
    kn_memory_kinds_assert(file->assertions, info);
    return choose_policies(file);
}

/* A storage target is quickest when few clients write to it, since they take its lock from each
 * other. With a multiple or a divisor of the targets, each aggregator keeps to its own. That is
 * not worth most of the aggregators: 37 targets would leave one of 32. */
static long long aggregators_for_targets(long long targets, long long usual, int ranks)
{
    long long count = KN_MIN(KN_MAX(usual, targets), ranks);
    while (count % targets && targets % count)
        count--;
    return 2 * count >= KN_MIN(usual, ranks) ? count : usual;
}

static void follow_striping(struct kn_file *file)
{
    struct kn_hints *hints = &file->hints;
    bool is_uniform;
    struct kn_striping striping;
    KN_UNLOCKED(striping = kn_lustre_striping(file->disk.fd, &is_uniform));
    if (!striping.unit)
        return;
    hints->striping = striping;
    hints->is_striped_uniformly = is_uniform;
    hints->alignment = striping.unit;
    if (striping.unit <= LARGEST_BUFFERED_STRIPE)
        hints->cb_buffer_size = KN_MAX(hints->cb_buffer_size, striping.unit);
    if (striping.targets)
        hints->aggregators = aggregators_for_targets(striping.targets, hints->aggregators,
                                                     file->comm->base.peers.size);
}

/* A local file is a copy to memory, which is quickest from a buffer that stays in the cache. */
int kn_hints_start(struct kn_file *file, const struct kn_info *info, long long unit)
{
    bool local = file->disk_info.storage == KN_LOCAL_STORAGE;
    int nodes = kn_hierarchy_of(file->comm)->nodes;
    long long sieve_bytes = local ? 512 << 10 : 4 << 20;
    file->hints = (struct kn_hints){
        .cb_buffer_size = local ? 512 << 10 : 16 << 20,
        .aggregators = nodes > 1 ? nodes : MOST_AGGREGATORS_ON_ONE_NODE,
        .alignment = KN_MAX(file->disk_info.block, 1),
        .sieve_bytes = {sieve_bytes, sieve_bytes},
        .buffering = true,
        .syncs_on_close = true,
    };
    if (kn_file_is_rank_0(file) && file->disk_info.storage == KN_COHERENT_STORAGE)
        follow_striping(file);
    return take_hints(file, info, unit, true);
}

int kn_hints_update(struct kn_file *file, const struct kn_info *info)
{
    long long unit = kn_file_is_rank_0(file) ? striping_hint(info, "striping_unit", false) : 0;
    return kn_clone_note_result(file->comm, take_hints(file, info, unit, false));
}

int kn_file_set_info(struct kn_file *fh, struct kn_info *info)
{
    KN_TRY(kn_file_check_members(fh));
    const int rc =
        kn_file_agree(fh->comm, kn_file_wait_for_accesses(fh)) ?: kn_hints_update(fh, info);
    if (kn_error_is_fault(rc))
        fh->may_lack_locks = fh->hints.unique && fh->disk_info.storage != KN_LOCAL_STORAGE;
    return rc;
}

int kn_file_get_info(struct kn_file *fh, struct kn_info **info_used)
{
    struct kn_info *info = *info_used = kn_info_new();
    kn_info_put(info, "filename", fh->name);
    struct kn_hints hints = fh->hints;
    for (int writing = 0; writing < 2; writing++) {
        if (!fh->disk.policies[writing].together_below)
            hints.sieves[writing] = KN_DISABLE;
        if (!hints.buffering)
            hints.collective[writing] = KN_DISABLE;
    }
    if (hints.is_striped_uniformly) {
        kn_info_put_number(info, "striping_unit", hints.striping.unit);
        if (hints.striping.targets)
            kn_info_put_number(info, "striping_factor", hints.striping.targets);
    }
    for (const struct row *row = rows; row < rows + KN_LENGTH(rows); row++) {
        if (row->words)
            kn_info_put(info, row->key, row->words[*value_of(&hints, row)]);
        else
            kn_info_put_number(info, row->key, *value_of(&hints, row));
    }
    kn_memory_kinds_report(info, fh->comm->group->session);
    kn_info_put_all(info, fh->assertions);
    return MPI_SUCCESS;
}
