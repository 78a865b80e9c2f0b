#include "bind/map.h"

#include <stdlib.h>

#include "base/compiler.h"
#include "common/pool.h"

struct kn_objects kn_objects_of(struct kn_cpu_group machine, enum kn_level level)
{
    struct kn_objects objects = {.of_cpu = kn_pool_alloc(machine.count, sizeof *objects.of_cpu)};
    objects.count = kn_cpu_group_split(machine, level, &objects.items);
    for (size_t i = 0; i < objects.count; i++)
        for (size_t j = 0; j < objects.items[i].count; j++)
            objects.of_cpu[objects.cpu_count++] = i;
    return objects;
}

struct kn_stretch kn_objects_over(const struct kn_objects *objects, struct kn_stretch cpus)
{
    size_t first = objects->of_cpu[cpus.first];
    size_t last = cpus.first + cpus.count - 1;
    size_t end =
        objects->of_cpu[last % objects->cpu_count] + 1 + last / objects->cpu_count * objects->count;
    return (struct kn_stretch){first, KN_MIN(end - first, objects->count)};
}

struct locale {
    struct kn_stretch cpus;
    size_t room;  /* for this many processes, before any two have the same CPUs */
    size_t share; /* of the processes of one pass */
    size_t used;
};

/* With a stride that does not divide the objects, locales go round until one ends with the last. */
static size_t list_locales(const struct kn_binding *binding, struct kn_cpu_group machine,
                           struct kn_mapping mapping, struct locale **locales)
{
    struct kn_objects objects =
        kn_objects_of(machine, mapping.level ? mapping.level : KN_LEVEL_MACHINE);
    struct kn_objects units =
        kn_objects_of(machine, binding->kind == KN_BIND_OBJECTS ? binding->level : KN_LEVEL_CORE);
    struct kn_objects cores = kn_objects_of(machine, KN_LEVEL_CORE);
    bool is_wide = binding->kind == KN_BIND_OBJECTS && binding->level > KN_LEVEL_CORE;
    size_t stride = KN_MIN(KN_MAX(mapping.stride, 1), objects.count);
    *locales = kn_pool_alloc(objects.count, sizeof **locales);
    size_t count = 0;
    size_t next = 0;
    do {
        struct locale *locale = &(*locales)[count++];
        locale->cpus.first = (size_t)(objects.items[next].cpus - machine.cpus);
        for (size_t i = 0; i < stride; i++, next = (next + 1) % objects.count)
            locale->cpus.count += objects.items[next].count;
        struct kn_stretch over = kn_objects_over(&units, locale->cpus);
        if (units.items[over.first].count <= locale->cpus.count)
            locale->room = over.count / KN_MAX(binding->width, 1);
        locale->share =
            is_wide ? kn_objects_over(&cores, locale->cpus).count : KN_MAX(locale->room, 1);
    } while (next);
    return count;
}

/* Equal shares must leave no locale idle, and objects must suffice. */
static bool fits(const struct kn_binding *binding, const struct locale *locales,
                 size_t locale_count, size_t count)
{
    if (binding->kind != KN_BIND_OBJECTS)
        return count >= locale_count;
    size_t room = 0;
    for (size_t i = 0; i < locale_count; i++)
        room += locales[i].room;
    return count <= room;
}

static size_t choose_locales(const struct kn_binding *binding, struct kn_cpu_group machine,
                             size_t count, struct locale **locales)
{
    struct kn_mapping mapping = binding->mapping;
    if (mapping.prefers_numa) {
        size_t nodes =
            list_locales(binding, machine, (struct kn_mapping){.level = KN_LEVEL_NUMA}, locales);
        if (nodes > kn_objects_of(machine, mapping.level).count && count % nodes == 0 &&
            fits(binding, *locales, nodes, count))
            return nodes;
    }
    size_t objects = list_locales(binding, machine, mapping, locales);
    if (!mapping.must_fit || fits(binding, *locales, objects, count))
        return objects;
    return list_locales(binding, machine, (struct kn_mapping){0}, locales);
}

struct kn_place *kn_map(const struct kn_binding *binding, struct kn_cpu_group machine, size_t count)
{
    struct kn_mapping mapping = binding->mapping;
    struct locale *locales;
    size_t locale_count = choose_locales(binding, machine, count, &locales);

    /* A full locale is passed over until all are full: a batch job may have little of a package. */
    struct kn_place *places = kn_pool_alloc(count, sizeof *places);
    for (size_t placed = 0, pass = 1; placed < count;) {
        size_t before = placed;
        for (size_t i = 0; i < locale_count; i++) {
            size_t run = mapping.run ? mapping.run : locales[i].used < pass * locales[i].share;
            for (; run && placed < count; run--, placed++)
                places[placed] = (struct kn_place){.locale = locales[i].cpus,
                                                   .index = locales[i].used++,
                                                   .object = i,
                                                   .turn = placed};
        }
        pass += placed == before;
    }
    for (size_t i = 0; i < count; i++)
        places[i].sharers = locales[places[i].object].used;
    return places;
}

static int compare_places(const void *one, const void *other)
{
    const struct kn_place *a = one;
    const struct kn_place *b = other;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    if (a->object != b->object)
        return a->object < b->object ? -1 : 1;
    return a->turn < b->turn ? -1 : a->turn > b->turn;
}

void kn_rank(struct kn_ranking ranking, struct kn_cpu_group machine, struct kn_place *places,
             size_t count)
{
    if (ranking.order == KN_RANK_AS_MAPPED)
        return;
    struct kn_objects objects = kn_objects_of(machine, ranking.level);
    size_t *ranked_in_object = kn_pool_alloc(objects.count, sizeof *ranked_in_object);
    size_t *ranked_in_locale = kn_pool_alloc(machine.count, sizeof *ranked_in_locale);
    for (struct kn_place *place = places; place < places + count; place++) {
        struct kn_stretch over = kn_objects_over(&objects, place->locale);
        place->object = over.first;
        if (ranking.order == KN_RANK_BY_FILLING)
            continue;
        /* The processes of a locale that has several of the objects count for each in turn. */
        size_t offset = ranked_in_locale[place->locale.first]++ % KN_MAX(over.count, 1);
        place->object = (over.first + offset) % KN_MAX(objects.count, 1);
        place->round = ranked_in_object[place->object]++;
    }
    qsort(places, count, sizeof *places, compare_places);
}
