/* Operation objects, and which types each predefined one applies to. */
#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"
#include "gpu/combine.h"
#include "object/front_end.h"
#include "op/kernels.h"

#define OF(family) (1U << KN_##family)
#define ROW(name, families) [KN_OP_##name] = {MPI_##name, "MPI_" #name, families}

/* Characters count as integers, as they do in other MPIs. */
static const struct {
    MPI_Op handle;
    const char *name;
    unsigned families;
} rows[KN_OP_USER] = {
    ROW(SUM, OF(INTEGER) | OF(REAL) | OF(COMPLEX)),
    ROW(PROD, OF(INTEGER) | OF(REAL) | OF(COMPLEX)),
    ROW(MIN, OF(INTEGER) | OF(REAL)),
    ROW(MAX, OF(INTEGER) | OF(REAL)),
    ROW(LAND, OF(INTEGER) | OF(LOGICAL)),
    ROW(LOR, OF(INTEGER) | OF(LOGICAL)),
    ROW(LXOR, OF(INTEGER) | OF(LOGICAL)),
    ROW(BAND, OF(INTEGER) | OF(BYTE)),
    ROW(BOR, OF(INTEGER) | OF(BYTE)),
    ROW(BXOR, OF(INTEGER) | OF(BYTE)),
    ROW(MINLOC, OF(PAIR)),
    ROW(MAXLOC, OF(PAIR)),
    ROW(REPLACE, 0),
    ROW(NO_OP, 0),
};

static struct kn_op predefined[KN_OP_USER];
static struct kn_checked_type checked_types[KN_OP_USER + 1][KN_NAMED_TYPES];

KN_AT_LOAD void predefine_all(void)
{
    for (int i = 0; i < KN_OP_USER; i++) {
        struct kn_op *op = &predefined[i];
        op->object = (struct kn_object){.kind = KN_OP, .default_name = rows[i].name};
        op->operation = i;
        op->checked_types = checked_types[i];
        op->commutative = i < KN_OP_REPLACE;
        kn_object_predefine(&op->object, rows[i].handle);
    }
}

static bool is_one_sided(const struct kn_op *op)
{
    return op->operation == KN_OP_REPLACE || op->operation == KN_OP_NO_OP;
}

static KN_COLD int refuse(const char *name, const struct kn_op *op, const struct kn_type *type)
{
    const char *op_name = op->object.default_name;
    if (is_one_sided(op))
        return kn_fail(MPI_ERR_OP, "%s is %s, which only one-sided calls accept", name, op_name);
    if (!type->basic)
        return kn_fail(MPI_ERR_OP,
                       "%s is %s, which does not apply to a datatype that mixes basic "
                       "types; use MPI_Op_create",
                       name, op_name);
    return kn_fail(MPI_ERR_OP, "%s is %s, which does not apply to %s", name, op_name,
                   kn_type_label(type->basic));
}

static bool applies(const struct kn_op *op, const struct kn_type *basic)
{
    unsigned families = OF(INTEGER) * (kn_front_end.reduces_as_integers && basic->size <= 8 &&
                                       (basic->family == KN_BYTE || basic->family == KN_LOGICAL));
    families |= 1U << basic->family;
    return rows[op->operation].families & families;
}

int kn_check_any_reduction(const char *name, const struct kn_op *op, const struct kn_type *type)
{
    const struct kn_type *basic = type->basic;
    if (op->operation == KN_OP_USER)
        return MPI_SUCCESS;
    if (basic && applies(op, basic)) {
        kn_op_note_checked(op, type);
        return MPI_SUCCESS;
    }
    return type->size || is_one_sided(op) ? refuse(name, op, type) : MPI_SUCCESS;
}

int kn_check_accumulation(const char *name, const struct kn_op *op, const struct kn_type *type)
{
    if (op->operation == KN_OP_USER)
        return kn_fail(MPI_ERR_OP, "%s is a user's operation, but must be a predefined one", name);
    /* MPICH and Open MPI both accumulate bytes as unsigned integers. */
    if (kn_unlikely(type->basic == kn_type_named(MPI_BYTE)) &&
        rows[op->operation].families & OF(INTEGER))
        return MPI_SUCCESS;
    return is_one_sided(op) ? MPI_SUCCESS : kn_check_reduction(name, op, type);
}

static void destroy(struct kn_object *object)
{
    free(object);
}

int kn_op_create(struct kn_op_callback user_fn, int commute, struct kn_op **op)
{
    if (!user_fn.function)
        return kn_fail(MPI_ERR_ARG, "user_fn is NULL");
    *op = KN_NEW(struct kn_op);
    **op = (struct kn_op){KN_OBJECT(KN_OP, destroy), KN_OP_USER, commute != 0, user_fn,
                          checked_types[KN_OP_USER]};
    return MPI_SUCCESS;
}

int kn_op_free(struct kn_op **op)
{
    if ((*op)->operation != KN_OP_USER)
        return kn_fail(MPI_ERR_OP, "op is %s, which is predefined and cannot be freed",
                       (*op)->object.default_name);
    kn_release(*op);
    *op = NULL;
    return MPI_SUCCESS;
}

int kn_op_commutative(struct kn_op *op, int *commute)
{
    *commute = op->commutative;
    return MPI_SUCCESS;
}

int kn_reduce_local(const void *inbuf, void *inoutbuf, MPI_Count count, struct kn_type *datatype,
                    struct kn_op *op)
{
    if (inbuf == inoutbuf && count && datatype->size)
        return kn_fail(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    if (kn_gpu_is_loaded())
        return kn_gpu_reduce_local(inbuf, inoutbuf, count, datatype, op);
    kn_op_combine(op, datatype, count, inbuf, inoutbuf, inoutbuf);
    return MPI_SUCCESS;
}
