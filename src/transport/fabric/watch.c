#include "transport/fabric/watch.h"

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "transport/fabric/vma.h"

/* Whether the program's zeroed static data begins inside that page. The page comes from the
 * program's file, so it cannot be watched; but it also holds the end of the initialised data, so it
 * is never replaced. Without this, the first static array would not be cached. */
static bool begins_bss(uintptr_t page)
{
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0; headers && i < getauxval(AT_PHNUM); i++) {
        const ElfW(Phdr) *header = &headers[i];
        if (header->p_type == PT_PHDR)
            bias = (uintptr_t)headers - header->p_vaddr;
        const uintptr_t bss = bias + header->p_vaddr + header->p_filesz;
        if (header->p_type == PT_LOAD && header->p_memsz > header->p_filesz && page < bss &&
            bss < page + (uintptr_t)getpagesize())
            return true;
    }
    return false;
}

static struct kn_pages part_of(const struct kn_watch *watch, int part)
{
    return (struct kn_pages){watch->bounds[part], watch->bounds[part + 1]};
}

static bool read_areas(struct kn_vma_reader *reader, struct kn_watch *watch, struct kn_pages pages)
{
    struct kn_pages extent = pages;
    watch->bounds[0] = pages.start;
    for (uintptr_t at = pages.start; at < pages.end;) {
        struct kn_vma vma;
        if (watch->parts == KN_MOST_WATCHED_AREAS || !kn_vma_next(reader, at, &vma) ||
            vma.start > at)
            return false;
        if (!vma.is_writable || !vma.owns_pages) {
            watch->extent = (struct kn_pages){vma.start, vma.end};
            return false;
        }
        extent = (struct kn_pages){KN_MIN(extent.start, vma.start), KN_MAX(extent.end, vma.end)};
        at = watch->bounds[++watch->parts] = KN_MIN(vma.end, pages.end);
    }
    watch->extent = extent;
    return true;
}

bool kn_watch_plan(struct kn_watch *watch, struct kn_pages pages)
{
    *watch = (struct kn_watch){.extent = pages};
    if (begins_bss(pages.start))
        pages.start += (uintptr_t)getpagesize();
    struct kn_vma_reader reader;
    if (pages.start == pages.end || !kn_vma_open(&reader))
        return false;
    const bool is_suitable = read_areas(&reader, watch, pages);
    kn_vma_close(&reader);
    return is_suitable;
}

/* A library that marks registered pages with MADV_DONTFORK has split their area since the plan. The
 * pieces can join again only if all are watched. */
static void add_split_off(struct kn_pages pages)
{
    struct kn_vma_reader reader;
    if (pages.start >= pages.end || !kn_vma_open(&reader))
        return;
    for (struct kn_vma vma = {.end = pages.start};
         vma.end < pages.end && kn_vma_next(&reader, vma.end, &vma) && vma.start < pages.end;)
        if (vma.owns_pages && vma.is_writable)
            kn_unmap_monitor_add((struct kn_pages){vma.start, vma.end},
                                 (struct kn_pages){vma.start, vma.end});
    kn_vma_close(&reader);
}

bool kn_watch_start(struct kn_watch *watch)
{
    const struct kn_pages pages = {watch->bounds[0], watch->bounds[watch->parts]};
    const struct kn_pages planned = watch->extent;
    /* Other threads move the ends of an area, so they are read just before they are used. */
    if (kn_watch_check(watch, pages) != KN_WATCHED && !kn_watch_plan(watch, pages))
        return false;
    const struct kn_pages extent = watch->extent;
    for (int i = 0; i < watch->parts; i++) {
        const struct kn_pages part = part_of(watch, i);
        const struct kn_pages area = {i == 0 ? extent.start : part.start,
                                      i == watch->parts - 1 ? extent.end : part.end};
        if (!kn_unmap_monitor_add(area, part)) {
            watch->extent = area;
            return false;
        }
    }
    add_split_off((struct kn_pages){planned.start, extent.start});
    add_split_off((struct kn_pages){extent.end, planned.end});
    return true;
}

enum kn_watch_state kn_watch_check(const struct kn_watch *watch, struct kn_pages pages)
{
    enum kn_watch_state state = KN_WATCHED;
    for (int i = 0; i < watch->parts && state == KN_WATCHED; i++) {
        const struct kn_pages part = {KN_MAX(watch->bounds[i], pages.start),
                                      KN_MIN(watch->bounds[i + 1], pages.end)};
        if (part.start < part.end)
            state = kn_unmap_monitor_check(part);
    }
    return state;
}
