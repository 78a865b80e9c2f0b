#include "control/world.h"

#include "common/number.h"
#include "common/pool.h"

struct kn_readers kn_world_readers(const struct kn_world *world)
{
    struct kn_readers readers = {.has_rank = kn_pool_alloc(world->size, sizeof(bool)),
                                 .lowest = world->size};
    struct kn_words ranges = kn_words_split(world->readers, ",");
    for (size_t i = 0; i < ranges.count; i++) {
        uint32_t first, last;
        if (!kn_range_parse(ranges.items[i], "-", &first, &last))
            continue;
        readers.lowest = first < readers.lowest ? first : readers.lowest;
        for (uint32_t rank = first; rank <= last && rank < world->size; rank++) {
            readers.count += !readers.has_rank[rank];
            readers.has_rank[rank] = true;
        }
    }
    return readers;
}

/* One walk over the fields serves both directions, so that the two cannot drift apart. */
struct codec {
    struct kn_bytes *packed; /* NULL when unpacking */
    struct kn_view rest;
};

static uint32_t number(struct codec *codec, size_t value)
{
    if (!codec->packed)
        return kn_view_take_number(&codec->rest);
    kn_bytes_put_number(codec->packed, (uint32_t)value);
    return (uint32_t)value;
}

static void text(struct codec *codec, const char **value)
{
    if (codec->packed)
        kn_bytes_put_text(codec->packed, *value);
    else
        *value = kn_view_take_text(&codec->rest);
}

static void words(struct codec *codec, struct kn_words *value)
{
    if (codec->packed)
        kn_bytes_put_words(codec->packed, *value);
    else
        *value = kn_view_take_words(&codec->rest);
}

static void walk_binding(struct codec *codec, struct kn_binding *binding)
{
    text(codec, &binding->host);
    struct kn_cpu_selection *selection = &binding->selection;
    text(codec, &selection->cores);
    text(codec, &selection->excluded);
    selection->one_per = number(codec, selection->one_per);
    selection->order = number(codec, selection->order);
    selection->threads_as_cores = number(codec, selection->threads_as_cores);
    struct kn_mapping *mapping = &binding->mapping;
    mapping->level = number(codec, mapping->level);
    mapping->stride = number(codec, mapping->stride);
    mapping->run = number(codec, mapping->run);
    mapping->must_fit = number(codec, mapping->must_fit);
    mapping->prefers_numa = number(codec, mapping->prefers_numa);
    binding->ranking.order = number(codec, binding->ranking.order);
    binding->ranking.level = number(codec, binding->ranking.level);
    binding->kind = number(codec, binding->kind);
    binding->level = number(codec, binding->level);
    binding->width = number(codec, binding->width);
    binding->starts_on_core = number(codec, binding->starts_on_core);
    words(codec, &binding->lists);
    binding->repeats_lists = number(codec, binding->repeats_lists);
    binding->refuses_overload = number(codec, binding->refuses_overload);
    binding->is_optional = number(codec, binding->is_optional);
    text(codec, &binding->variable);
    binding->memory_mode = number(codec, binding->memory_mode);
    text(codec, &binding->memory_nodes);
    binding->gpu_kind = number(codec, binding->gpu_kind);
    binding->gpus = number(codec, binding->gpus);
    binding->report = number(codec, binding->report);
}

static void walk_program(struct codec *codec, struct kn_program *program)
{
    program->rank_count = number(codec, program->rank_count);
    words(codec, &program->arguments);
    words(codec, &program->environment);
    text(codec, &program->directory);
    text(codec, &program->search_path);
}

static void walk_world(struct codec *codec, struct kn_world *world)
{
    text(codec, &world->name);
    world->size = number(codec, world->size);
    world->universe_size = number(codec, world->universe_size);
    world->program_count = number(codec, world->program_count);
    if (!codec->packed) {
        world->agent_of_rank = kn_pool_alloc(world->size, sizeof *world->agent_of_rank);
        world->programs = kn_pool_alloc(world->program_count, sizeof *world->programs);
    }
    for (uint32_t rank = 0; rank < world->size; rank++)
        world->agent_of_rank[rank] = number(codec, world->agent_of_rank[rank]);
    for (size_t i = 0; i < world->program_count; i++)
        walk_program(codec, &world->programs[i]);
    text(codec, &world->directory);
    words(codec, &world->preset);
    walk_binding(codec, &world->binding);
    world->host_binding_count = number(codec, world->host_binding_count);
    if (!codec->packed)
        world->host_bindings = kn_pool_alloc(world->host_binding_count, sizeof world->binding);
    for (size_t i = 0; i < world->host_binding_count; i++)
        walk_binding(codec, &world->host_bindings[i]);
    text(codec, &world->readers);
    world->input_is_inherited = number(codec, world->input_is_inherited);
    world->merge_errors = number(codec, world->merge_errors);
    world->output_kind = number(codec, world->output_kind);
    world->terminal_size = number(codec, world->terminal_size);
    world->hides_universe = number(codec, world->hides_universe);
    world->is_adopted = number(codec, world->is_adopted);
}

void kn_world_pack(const struct kn_world *world, struct kn_bytes *bytes)
{
    struct kn_world copy = *world;
    walk_world(&(struct codec){.packed = bytes}, &copy);
}

void kn_world_unpack(struct kn_world *world, struct kn_view packed)
{
    *world = (struct kn_world){0};
    walk_world(&(struct codec){.rest = packed}, world);
}
