#include "check/memory/heap.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/ranges.h"
#include "check/check.h"
#include "check/memory/memory.h"
#include "check/memory/preload/blocks.h"
#include "check/mutex.h"
#include "checked_api.h"

/* Freed blocks of MPI's wait before they are reused, as those of malloc() do. */
enum { QUARANTINE_SLOTS = 4, LARGEST_IN_QUARANTINE = 32 << 20 };

struct kn_mpi_block {
    struct kn_range range;
    const char *site;
    bool is_freed, is_window;
    /* One is the set's. */
    size_t references;
};

static const struct kn_block_table *table;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_ranges mpi_blocks;
static atomic_bool has_mpi_blocks;
static struct kn_mpi_block *quarantine[QUARANTINE_SLOTS];
static unsigned turn;

void kn_check_memory_start(void)
{
    __typeof__(koine_block_table_1) *open = dlsym(RTLD_DEFAULT, KN_BLOCK_TABLE_SYMBOL);
    table = open ? open() : NULL;
}

static struct kn_mpi_block *mpi_block_around(uintptr_t address)
{
    return (struct kn_mpi_block *)kn_ranges_find(&mpi_blocks, address);
}

static void copy(const struct kn_mpi_block *from, struct kn_heap_block *to)
{
    *to = (struct kn_heap_block){.start = from->range.start,
                                 .size = from->range.end - from->range.start,
                                 .is_freed = from->is_freed,
                                 .site = from->site};
}

static bool find_mpi_block(uintptr_t address, struct kn_heap_block *block, bool holds)
{
    if (!atomic_load_explicit(&has_mpi_blocks, memory_order_relaxed))
        return false;
    KN_HOLD_MUTEX(&mutex);
    struct kn_mpi_block *found = mpi_block_around(address);
    if (found)
        copy(found, block);
    if (found && holds && !found->is_freed) {
        found->references++;
        block->held = found;
    }
    return found;
}

static bool find_malloc_block(uintptr_t address, struct kn_heap_block *block)
{
    struct kn_block found;
    if (!table || !table->find(address, &found))
        return false;
    *block = (struct kn_heap_block){.start = found.start,
                                    .size = found.size,
                                    .is_freed = found.is_freed,
                                    .caller = found.caller};
    return true;
}

bool kn_heap_block_around(uintptr_t address, struct kn_heap_block *block)
{
    return find_mpi_block(address, block, false) || find_malloc_block(address, block);
}

bool kn_heap_block_hold(uintptr_t address, struct kn_heap_block *block)
{
    if (find_mpi_block(address, block, true))
        return block->held;
    return find_malloc_block(address, block) && table->hold(block->start);
}

void kn_heap_block_update(struct kn_heap_block *block)
{
    struct kn_mpi_block *held = block->held;
    if (!held) {
        find_malloc_block(block->start, block);
        return;
    }
    KN_HOLD_MUTEX(&mutex);
    copy(held, block);
    block->held = held;
}

static void release(struct kn_mpi_block *block)
{
    if (!--block->references)
        free(block);
}

void kn_heap_block_release(const struct kn_heap_block *block)
{
    if (!block->held) {
        table->release(block->start);
        return;
    }
    KN_HOLD_MUTEX(&mutex);
    release(block->held);
}

static void forget(struct kn_mpi_block *block)
{
    kn_ranges_remove(&mpi_blocks, &block->range);
    release(block);
}

static void add_mpi_block(const char *site, uintptr_t start, size_t size, bool is_window)
{
    if (!size)
        return;
    struct kn_mpi_block *block = KN_NEW(struct kn_mpi_block);
    *block =
        (struct kn_mpi_block){{start, start + size}, site, .is_window = is_window, .references = 1};
    KN_HOLD_MUTEX(&mutex);
    atomic_store_explicit(&has_mpi_blocks, true, memory_order_relaxed);
    /* An overlap is with a block that the program gave to free(). */
    for (struct kn_range *other;
         (other = kn_ranges_add(&mpi_blocks, &block->range)) != &block->range;)
        forget((struct kn_mpi_block *)other);
}

void kn_heap_add_window(const char *site, const void *base, size_t size)
{
    add_mpi_block(site, (uintptr_t)base, size, true);
}

void kn_heap_forget_window(const void *base)
{
    KN_HOLD_MUTEX(&mutex);
    struct kn_mpi_block *block = mpi_block_around((uintptr_t)base);
    if (block && block->is_window)
        forget(block);
}

int kn_checked_alloc_mem(struct kn_checked_call *call, __typeof__(kn_alloc_mem) *core,
                         MPI_Aint size, struct kn_info *info, void *baseptr)
{
    KN_TRY(core(size, info, baseptr));
    uintptr_t start;
    memcpy(&start, baseptr, sizeof start);
    add_mpi_block(call->side.site, start, (size_t)size, false);
    return MPI_SUCCESS;
}

/* Leaves in `base` the block that is to be freed now, or NULL. */
static int note_free(const char *site, void **base)
{
    KN_HOLD_MUTEX(&mutex);
    struct kn_mpi_block *block = mpi_block_around((uintptr_t)*base);
    if (!block)
        return MPI_SUCCESS;
    if (block->is_freed || block->is_window || block->range.start != (uintptr_t)*base)
        return kn_fail(MPI_ERR_BASE, "base is %p, which %s", *base,
                       block->is_freed ? "has been freed" : "MPI_Alloc_mem did not return");
    block->is_freed = true;
    block->site = site;
    if (block->range.end - block->range.start <= LARGEST_IN_QUARANTINE) {
        struct kn_mpi_block **slot = &quarantine[turn++ % QUARANTINE_SLOTS], *oldest = *slot;
        *slot = block;
        block = oldest;
    }
    *base = block ? (void *)block->range.start : NULL;
    if (block)
        forget(block);
    return MPI_SUCCESS;
}

int kn_checked_free_mem(struct kn_checked_call *call, __typeof__(kn_free_mem) *core, void *base)
{
    KN_TRY(note_free(call->side.site, &base));
    return core(base);
}

__attribute__((no_sanitize_address, no_sanitize_thread)) static bool
has_bypass(const struct dl_phdr_info *object, uintptr_t list, size_t bytes)
{
    /* The loader adds the bias only where the dynamic section is writable. */
    const ElfW(Rela) *relocations =
        (const void *)(list < object->dlpi_addr ? list + object->dlpi_addr : list);
    for (size_t i = 0; list && i < bytes / sizeof *relocations; i++) {
        const uintptr_t slot = object->dlpi_addr + relocations[i].r_offset;
        if (!ELF64_R_SYM(relocations[i].r_info) || slot % sizeof(void *))
            continue;
        const void *target = *(void **)slot;
        if (target == table->bypasses[0] || target == table->bypasses[1])
            return true;
    }
    return false;
}

static int find_bypass(struct dl_phdr_info *object, size_t size, void *unused)
{
    ElfW(Xword) values[DT_JMPREL + 1] = {0};
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            for (const ElfW(Dyn) *entry =
                     (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
                 entry->d_tag != DT_NULL; entry++)
                if ((size_t)entry->d_tag < KN_LENGTH(values))
                    values[entry->d_tag] = entry->d_un.d_val;
    return has_bypass(object, values[DT_RELA], values[DT_RELASZ]) ||
           has_bypass(object, values[DT_JMPREL], values[DT_PLTRELSZ]);
}

/* A library that was opened with RTLD_DEEPBIND calls the C library's free() directly. */
bool kn_heap_block_is_certain(const struct kn_heap_block *block, uintptr_t address)
{
    return block->site || block->is_freed ||
           (table->is_current(address) && !dl_iterate_phdr(find_bypass, NULL));
}

void kn_heap_block_place(const struct kn_heap_block *block, char text[KN_PLACE_BYTES])
{
    struct kn_source source;
    kn_site_resolve(block->site ?: kn_site_of_frame(block->caller), &source);
    if (source.line)
        snprintf(text, KN_PLACE_BYTES, "at %s:%d", source.file, source.line);
    else
        snprintf(text, KN_PLACE_BYTES, "in %s", source.function);
}
