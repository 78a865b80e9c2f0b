#include "datatype/nesting.h"

int kn_type_visit_parts_first(struct kn_type *type, const struct kn_type_visitor *visitor,
                              void *state)
{
    if (visitor->is_done(state, type))
        return MPI_SUCCESS;
    struct frame {
        struct kn_type *type;
        MPI_Count next_part;
    } local[KN_SHALLOW], *frames = KN_FRAMES(local, type->depth + 1);
    frames[0] = (struct frame){type, 0};
    int rc = MPI_SUCCESS;
    for (size_t count = 1; count && rc == MPI_SUCCESS;) {
        struct frame *top = &frames[count - 1];
        const struct kn_shape *shape = &top->type->shape;
        if (top->next_part == shape->part_count) {
            rc = visitor->visit(state, top->type);
            count--;
            continue;
        }
        struct kn_type *part = shape->parts[top->next_part++].type;
        /* The long lists of blocks have one type throughout. */
        while (top->next_part < shape->part_count && shape->parts[top->next_part].type == part)
            top->next_part++;
        if (!visitor->is_done(state, part))
            frames[count++] = (struct frame){part, 0};
    }
    kn_frames_free(frames, local);
    return rc;
}

int kn_portion_split(struct kn_portion whole, kn_portion_visitor *visit, void *state)
{
    /* What is left to do at each level. */
    struct kn_portion *rests = kn_reallocate(NULL, whole.piece.layout->depth, sizeof *rests);
    rests[0] = whole;
    int rc = MPI_SUCCESS;
    for (size_t count = 1; count && rc == MPI_SUCCESS;) {
        struct kn_portion *rest = &rests[count - 1];
        const struct kn_layout *layout = rest->piece.layout;
        size_t index = kn_layout_find(layout, rest->position);
        struct kn_portion next = {kn_layout_piece(layout, index), rest->memory + rest->piece.offset,
                                  rest->position - kn_layout_start(layout, index), 0};
        next.bytes = KN_MIN(rest->bytes, next.piece.size - next.position);
        rest->position += next.bytes;
        rest->bytes -= next.bytes;
        count -= !rest->bytes;
        if (kn_piece_is_deep(next.piece))
            rests[count++] = next;
        else
            rc = visit(state, next);
    }
    free(rests);
    return rc;
}
