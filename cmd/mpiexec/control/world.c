#include "control/world.h"

#include <string.h>

#include "common/number.h"
#include "common/pool.h"
#include "control/codec.h"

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

uint32_t kn_world_start_barriers(const struct kn_world *world)
{
    if (world->size == 1)
        return 0;
    for (size_t i = 0; i < world->preset.count; i += 2)
        if (strcmp(world->preset.items[i], "PMI_process_mapping") == 0)
            return 1;
    /* The ranks first exchange the names of their hosts. */
    return 2;
}

static void walk_binding(struct kn_codec *codec, struct kn_binding *binding)
{
    kn_codec_text(codec, &binding->host);
    struct kn_cpu_selection *selection = &binding->selection;
    kn_codec_text(codec, &selection->cores);
    kn_codec_text(codec, &selection->excluded);
    selection->one_per = kn_codec_number(codec, selection->one_per);
    selection->order = kn_codec_number(codec, selection->order);
    selection->threads_as_cores = kn_codec_number(codec, selection->threads_as_cores);
    struct kn_mapping *mapping = &binding->mapping;
    mapping->level = kn_codec_number(codec, mapping->level);
    mapping->stride = kn_codec_number(codec, mapping->stride);
    mapping->run = kn_codec_number(codec, mapping->run);
    mapping->must_fit = kn_codec_number(codec, mapping->must_fit);
    mapping->prefers_numa = kn_codec_number(codec, mapping->prefers_numa);
    binding->ranking.order = kn_codec_number(codec, binding->ranking.order);
    binding->ranking.level = kn_codec_number(codec, binding->ranking.level);
    binding->kind = kn_codec_number(codec, binding->kind);
    binding->level = kn_codec_number(codec, binding->level);
    binding->width = kn_codec_number(codec, binding->width);
    binding->starts_on_core = kn_codec_number(codec, binding->starts_on_core);
    kn_codec_words(codec, &binding->lists);
    binding->repeats_lists = kn_codec_number(codec, binding->repeats_lists);
    binding->refuses_overload = kn_codec_number(codec, binding->refuses_overload);
    binding->is_optional = kn_codec_number(codec, binding->is_optional);
    kn_codec_text(codec, &binding->variable);
    binding->memory_mode = kn_codec_number(codec, binding->memory_mode);
    kn_codec_text(codec, &binding->memory_nodes);
    binding->gpu_kind = kn_codec_number(codec, binding->gpu_kind);
    binding->gpus = kn_codec_number(codec, binding->gpus);
    binding->report = kn_codec_number(codec, binding->report);
}

static void walk_program(struct kn_codec *codec, struct kn_program *program)
{
    program->rank_count = kn_codec_number(codec, program->rank_count);
    kn_codec_words(codec, &program->arguments);
    kn_codec_words(codec, &program->environment);
    kn_codec_text(codec, &program->directory);
    kn_codec_text(codec, &program->search_path);
}

static void walk_world(struct kn_codec *codec, struct kn_world *world)
{
    kn_codec_text(codec, &world->name);
    world->size = kn_codec_number(codec, world->size);
    world->universe_size = kn_codec_number(codec, world->universe_size);
    world->program_count = kn_codec_number(codec, world->program_count);
    if (!codec->packed) {
        world->agent_of_rank = kn_pool_alloc(world->size, sizeof *world->agent_of_rank);
        world->programs = kn_pool_alloc(world->program_count, sizeof *world->programs);
    }
    for (uint32_t rank = 0; rank < world->size; rank++)
        world->agent_of_rank[rank] = kn_codec_number(codec, world->agent_of_rank[rank]);
    for (size_t i = 0; i < world->program_count; i++)
        walk_program(codec, &world->programs[i]);
    kn_codec_text(codec, &world->directory);
    kn_codec_words(codec, &world->preset);
    walk_binding(codec, &world->binding);
    world->host_binding_count = kn_codec_number(codec, world->host_binding_count);
    if (!codec->packed)
        world->host_bindings = kn_pool_alloc(world->host_binding_count, sizeof world->binding);
    for (size_t i = 0; i < world->host_binding_count; i++)
        walk_binding(codec, &world->host_bindings[i]);
    kn_codec_text(codec, &world->readers);
    world->input_is_inherited = kn_codec_number(codec, world->input_is_inherited);
    world->merge_errors = kn_codec_number(codec, world->merge_errors);
    world->output_kind = kn_codec_number(codec, world->output_kind);
    world->stop = kn_codec_number(codec, world->stop);
    world->terminal_size = kn_codec_number(codec, world->terminal_size);
    world->hides_universe = kn_codec_number(codec, world->hides_universe);
    world->is_adopted = kn_codec_number(codec, world->is_adopted);
}

void kn_world_pack(const struct kn_world *world, struct kn_bytes *bytes)
{
    struct kn_world copy = *world;
    walk_world(&(struct kn_codec){.packed = bytes}, &copy);
}

void kn_world_unpack(struct kn_world *world, struct kn_view packed)
{
    *world = (struct kn_world){0};
    walk_world(&(struct kn_codec){.rest = packed}, world);
}
