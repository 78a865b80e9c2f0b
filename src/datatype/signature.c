#include "datatype/signature.h"

#include "datatype/nesting.h"

/* The type of all its scalars, or NULL. */
static struct kn_type *only_scalar(const struct kn_type *type)
{
    return type->basic && type->basic->family != KN_PAIR ? type->basic : NULL;
}

int kn_signature_walk(struct kn_type *type, MPI_Count count, kn_scalar_visitor *visit, void *state)
{
    if (!count || !type->size)
        return MPI_SUCCESS;
    if (only_scalar(type))
        return visit(state, only_scalar(type), count * type->scalars);
    struct frame {
        const struct kn_shape *shape;
        MPI_Count repeats_left, next_part;
    } local[KN_SHALLOW], *frames = KN_FRAMES(local, type->depth);
    frames[0] = (struct frame){&type->shape, count * type->shape.repeats, 0};
    int rc = MPI_SUCCESS;
    for (size_t depth = 1; depth && rc == MPI_SUCCESS;) {
        struct frame *top = &frames[depth - 1];
        struct kn_part part = top->shape->parts[top->next_part++];
        if (top->next_part == top->shape->part_count) {
            top->next_part = 0;
            depth -= !--top->repeats_left;
        }
        if (!part.count || !part.type->size)
            continue;
        const struct kn_shape *shape = &part.type->shape;
        if (only_scalar(part.type))
            rc = visit(state, only_scalar(part.type), part.count * part.type->scalars);
        else
            frames[depth++] = (struct frame){shape, part.count * shape->repeats, 0};
    }
    kn_frames_free(frames, local);
    return rc;
}

static MPI_Count measure(const struct kn_type *type, enum kn_stream_unit how)
{
    return how == KN_IN_BYTES ? type->size : type->scalars;
}

MPI_Count kn_signature_convert(const struct kn_type *type, MPI_Count *amount,
                               enum kn_stream_unit from, enum kn_stream_unit to)
{
    MPI_Count result = 0;
    /* Each round goes down into the part in which the amount ends. */
    for (const struct kn_type *inner; type && type->size; type = inner) {
        if (type->basic)
            type = type->basic;
        /* The signature is that of the parts, over and over. */
        const struct kn_shape *shape = &type->shape;
        MPI_Count repeats = KN_MAX(shape->repeats, 1), period = measure(type, from) / repeats;
        result += *amount / period * (measure(type, to) / repeats);
        *amount %= period;
        inner = NULL;
        for (MPI_Count i = 0; *amount && i < shape->part_count; i++) {
            const struct kn_part *part = &shape->parts[i];
            MPI_Count whole = part->count * measure(part->type, from);
            if (*amount < whole) {
                inner = part->type;
                break;
            }
            *amount -= whole;
            result += part->count * measure(part->type, to);
        }
    }
    return result;
}
