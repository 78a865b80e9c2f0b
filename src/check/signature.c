/* A signature's hash is a polynomial whose coefficients are its scalars' handles, modulo a prime.
 * So it follows from those of a type's parts, in time that does not grow with any count. */
#include "check/signature.h"

#include <stdio.h>

#include "datatype/signature.h"

#define PRIME ((UINT64_C(1) << 61) - 1)
#define BASE UINT64_C(0x13a5c96e2b7d4f01)
/* In place of a hash: it has packed data, or nests too deeply to follow. */
#define UNTYPED UINT64_MAX

enum { DEEPEST = 200 };

struct sequence {
    /* `shift` is BASE to the power of its length. */
    uint64_t hash, shift;
};

static const struct sequence empty = {0, 1};

static uint64_t reduce(unsigned __int128 value)
{
    const uint64_t sum = (uint64_t)(value & PRIME) + (uint64_t)(value >> 61);
    return sum >= PRIME ? sum - PRIME : sum;
}

static struct sequence join(struct sequence a, struct sequence b)
{
    if (a.hash == UNTYPED || b.hash == UNTYPED)
        return (struct sequence){UNTYPED, 1};
    return (struct sequence){reduce((unsigned __int128)a.shift * b.hash + a.hash),
                             reduce((unsigned __int128)a.shift * b.shift)};
}

static struct sequence repeat(struct sequence element, MPI_Count count)
{
    struct sequence result = empty;
    for (; count; count /= 2, element = join(element, element))
        if (count % 2)
            result = join(result, element);
    return result;
}

static struct sequence start_of(struct kn_type *type, MPI_Count scalars);

/* The first scalars of a type's list of parts, at most once through. */
static struct sequence start_of_parts(const struct kn_shape *shape, MPI_Count scalars)
{
    struct sequence result = empty;
    for (const struct kn_part *part = shape->parts; scalars; part++) {
        const MPI_Count taken = KN_MIN(scalars, part->count * part->type->scalars);
        result = join(result, start_of(part->type, taken));
        scalars -= taken;
    }
    return result;
}

/* The first scalars of any number of elements. */
static struct sequence start_of(struct kn_type *type, MPI_Count scalars)
{
    if (!scalars)
        return empty;
    if (type->basic)
        type = type->basic;
    if (type->family == KN_PACKED || type->depth > DEEPEST)
        return (struct sequence){UNTYPED, 1};
    if (type->basic && type->family != KN_PAIR)
        return repeat((struct sequence){(uint64_t)type->object.handle, BASE}, scalars);
    const MPI_Count period = type->scalars / KN_MAX(type->shape.repeats, 1);
    /* Threads may compute it at once, and store the same. */
    struct sequence parts = {__atomic_load_n(&type->hash_of_parts, __ATOMIC_RELAXED),
                             repeat((struct sequence){0, BASE}, period).shift};
    if (!parts.hash) {
        parts = start_of_parts(&type->shape, period);
        __atomic_store_n(&type->hash_of_parts, parts.hash, __ATOMIC_RELAXED);
    }
    return join(repeat(parts, scalars / period), start_of_parts(&type->shape, scalars % period));
}

static int add_run(void *state, struct kn_type *scalar, MPI_Count count)
{
    struct kn_signature_run *run = state, *end = run + KN_SHOWN_RUNS;
    while (run < end && run->count)
        run++;
    if (run > (struct kn_signature_run *)state && run[-1].handle == scalar->object.handle)
        run--;
    if (run == end)
        return MPI_ERR_OTHER;
    *run = (struct kn_signature_run){run->count + count, scalar->object.handle};
    return MPI_SUCCESS;
}

struct kn_signature kn_signature_of(struct kn_type *type, MPI_Count count)
{
    struct kn_signature signature = {0};
    if (!count || !type->size)
        return signature;
    signature.scalars = count * type->scalars;
    signature.bytes = count * type->size;
    signature.hash = start_of(type, signature.scalars).hash;
    /* A few elements fill all runs, unless there is only one. */
    kn_signature_walk(type, KN_MIN(count, KN_SHOWN_RUNS), add_run, signature.runs);
    if (!signature.runs[1].count)
        signature.runs[0].count = signature.scalars;
    return signature;
}

bool kn_signatures_are_equal(const struct kn_signature *a, const struct kn_signature *b)
{
    return a->bytes == b->bytes && (a->hash == b->hash || a->hash == UNTYPED || b->hash == UNTYPED);
}

bool kn_signature_fits(const struct kn_signature *signature, struct kn_type *type, MPI_Count count)
{
    if (!signature->bytes)
        return true;
    if (signature->bytes > count * type->size)
        return false;
    const uint64_t hash = start_of(type, KN_MIN(signature->scalars, count * type->scalars)).hash;
    return hash == signature->hash || hash == UNTYPED || signature->hash == UNTYPED;
}

struct kn_signature_text kn_signature_text(const struct kn_signature *signature)
{
    struct kn_signature_text result = {"nothing"};
    MPI_Count shown = 0;
    int length = 0;
    for (int i = 0; i < KN_SHOWN_RUNS && signature->runs[i].count; i++) {
        const struct kn_signature_run *run = &signature->runs[i];
        const struct kn_type *type = kn_import((void *)(uintptr_t)run->handle, KN_TYPE);
        length +=
            snprintf(result.text + length, sizeof result.text - (size_t)length, "%s%lld %.28s",
                     i ? ", " : "", (long long)run->count, type->object.default_name);
        shown += run->count;
    }
    if (shown < signature->scalars)
        snprintf(result.text + length, sizeof result.text - (size_t)length, " and %lld more",
                 (long long)(signature->scalars - shown));
    return result;
}
