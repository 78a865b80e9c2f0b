#include "object/attribute.h"

#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"
#include "object/error_class.h"
#include "object/name.h"

struct key {
    int keyval;
    enum kn_kind kind;
    /* One for each attribute, and the user's until `freed`. */
    long references;
    bool freed;
    /* Its callbacks are Fortran's, which take and give integers. */
    bool uses_integers;
    struct kn_copy_callback copy;
    struct kn_delete_callback delete;
    void *state;
};

/* An object's list has the newest first. */
struct kn_attribute {
    struct kn_attribute *next;
    struct key *key;
    void *value;
    /* Fortran set it, so C sees a pointer to `value`. */
    bool is_integer;
    /* Its delete callback is running, and nobody else may remove it. */
    bool leaving;
};

/* MPICH's MPI_KEYVAL_INVALID and predefined keyvals come after the last. */
enum { FIRST_USER_KEYVAL = 1024, LAST_USER_KEYVAL = 0x23ffffff };

static struct kn_map keys;

/* A keyval is not used again soon, so that a stale one is an error. */
static int unused_keyval(void)
{
    static int last = LAST_USER_KEYVAL;
    do
        last = last == LAST_USER_KEYVAL ? FIRST_USER_KEYVAL : last + 1;
    while (kn_map_get(&keys, last));
    return last;
}

static void release_key(struct key *key)
{
    if (--key->references)
        return;
    kn_map_remove(&keys, key->keyval);
    free(key);
}

static bool is_predefined(int keyval)
{
    return (keyval >= MPI_TAG_UB && keyval <= MPIX_FT) ||
           (keyval >= MPI_WIN_BASE && keyval <= MPI_WIN_MODEL);
}

static int find_key(int keyval, enum kn_kind kind, struct key **key)
{
    *key = kn_map_get(&keys, keyval);
    if (keyval == MPI_KEYVAL_INVALID)
        return kn_fail(MPI_ERR_KEYVAL, "the keyval is MPI_KEYVAL_INVALID");
    if (is_predefined(keyval))
        return kn_fail(MPI_ERR_KEYVAL,
                       "the keyval is %d, which is predefined: it can only be read, and only from "
                       "its own kind of object",
                       keyval);
    if (!*key)
        return kn_fail(MPI_ERR_KEYVAL, "the keyval is %d, which was never created, or was freed",
                       keyval);
    if ((*key)->kind != kind)
        return kn_fail(MPI_ERR_KEYVAL, "the keyval is %d, which is for a %s, not a %s", keyval,
                       kn_kind_noun((*key)->kind), kn_kind_noun(kind));
    return MPI_SUCCESS;
}

int kn_attr_key_create(int kind, struct kn_copy_callback comm_copy_attr_fn,
                       struct kn_delete_callback comm_delete_attr_fn, int *comm_keyval,
                       void *extra_state)
{
    struct key *key = KN_NEW(struct key);
    *key = (struct key){.keyval = unused_keyval(),
                        .kind = kind,
                        .references = 1,
                        .copy = comm_copy_attr_fn,
                        .delete = comm_delete_attr_fn,
                        .state = extra_state};
    kn_map_put(&keys, key->keyval, key);
    *comm_keyval = key->keyval;
    return MPI_SUCCESS;
}

/* Libraries free a keyval from its own delete callback, which may run many times. */
int kn_attr_key_free(int kind, int *comm_keyval)
{
    struct key *key;
    KN_TRY(find_key(*comm_keyval, kind, &key));
    if (!key->freed) {
        key->freed = true;
        release_key(key);
    }
    *comm_keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

int kn_attr_key_use_integers(int keyval)
{
    ((struct key *)kn_map_get(&keys, keyval))->uses_integers = true;
    return MPI_SUCCESS;
}

static void *seen_value(struct kn_attribute *attribute, bool as_integer)
{
    return attribute->is_integer && !as_integer ? &attribute->value : attribute->value;
}

static void add(struct kn_attribute **list, struct key *key, void *value, bool is_integer)
{
    struct kn_attribute *attribute = KN_NEW(struct kn_attribute);
    *attribute =
        (struct kn_attribute){.next = *list, .key = key, .value = value, .is_integer = is_integer};
    key->references++;
    *list = attribute;
}

static void drop(struct kn_attribute **list, struct kn_attribute *attribute)
{
    while (*list != attribute)
        list = &(*list)->next;
    *list = attribute->next;
    release_key(attribute->key);
    free(attribute);
}

/* The newest attribute that is not being deleted, of that key, or with NULL of any. */
static struct kn_attribute *find_settled(const struct kn_object *object, const struct key *key)
{
    struct kn_attribute *attribute = object->attributes;
    while (attribute && (attribute->leaving || (key && attribute->key != key)))
        attribute = attribute->next;
    return attribute;
}

static int callback_result(int code, const char *verb, const struct key *key)
{
    if (code == MPI_SUCCESS)
        return code;
    return kn_fail(kn_error_class_of(code) < 0 ? MPI_ERR_OTHER : code,
                   "the %s callback of keyval %d returned %d", verb, key->keyval, code);
}

static int run_delete_callback(struct kn_object *object, struct kn_attribute *attribute)
{
    const struct key *key = attribute->key;
    if (!key->delete.function)
        return MPI_SUCCESS;
    attribute->leaving = true;
    int code = key->delete.call(key->delete.function, object, key->keyval,
                                seen_value(attribute, key->uses_integers), key->state);
    attribute->leaving = false;
    return callback_result(code, "delete", key);
}

static int delete_attribute(struct kn_object *object, struct kn_attribute *attribute)
{
    KN_TRY(run_delete_callback(object, attribute));
    drop(&object->attributes, attribute);
    return MPI_SUCCESS;
}

static int set(struct kn_object *comm, int comm_keyval, void *value, bool is_integer)
{
    struct key *key;
    KN_TRY(find_key(comm_keyval, comm->kind, &key));
    struct kn_attribute *old = find_settled(comm, key);
    if (old)
        KN_TRY(run_delete_callback(comm, old));
    add(&comm->attributes, key, value, is_integer);
    if (old)
        drop(&comm->attributes, old);
    return MPI_SUCCESS;
}

int kn_attr_set(struct kn_object *comm, int comm_keyval, void *attribute_val)
{
    return set(comm, comm_keyval, attribute_val, false);
}

int kn_attr_set_integer(struct kn_object *comm, int keyval, MPI_Aint value)
{
    return set(comm, keyval, (void *)value, true);
}

static int get(struct kn_object *datatype, int type_keyval, void *value, int *flag, bool as_integer)
{
    struct key *key;
    KN_TRY(find_key(type_keyval, datatype->kind, &key));
    struct kn_attribute *attribute = datatype->attributes;
    while (attribute && attribute->key != key)
        attribute = attribute->next;
    *flag = attribute != NULL;
    if (attribute)
        memcpy(value, &(void *){seen_value(attribute, as_integer)}, sizeof(void *));
    return MPI_SUCCESS;
}

int kn_attr_get(struct kn_object *datatype, int type_keyval, void *attribute_val, int *flag)
{
    return get(datatype, type_keyval, attribute_val, flag, false);
}

int kn_attr_get_integer(struct kn_object *comm, int keyval, MPI_Aint *value, int *flag)
{
    return get(comm, keyval, value, flag, true);
}

int kn_attr_delete(struct kn_object *comm, int comm_keyval)
{
    struct key *key;
    KN_TRY(find_key(comm_keyval, comm->kind, &key));
    struct kn_attribute *attribute = find_settled(comm, key);
    return attribute ? delete_attribute(comm, attribute) : MPI_SUCCESS;
}

int kn_attr_delete_all(struct kn_object *object)
{
    for (struct kn_attribute *attribute; (attribute = find_settled(object, NULL));)
        KN_TRY(delete_attribute(object, attribute));
    return MPI_SUCCESS;
}

static int copy_attribute(struct kn_object *from, struct kn_attribute *attribute,
                          struct kn_object *to)
{
    struct key *key = attribute->key;
    void *original = seen_value(attribute, key->uses_integers), *value = original;
    int wanted = key->copy.function == (kn_function)MPI_COMM_DUP_FN;
    if (key->copy.function && !wanted)
        KN_TRY(callback_result(key->copy.call(key->copy.function, from, key->keyval, key->state,
                                              original, &value, &wanted),
                               "copy", key));
    if (wanted && value == original)
        add(&to->attributes, key, attribute->value, attribute->is_integer);
    else if (wanted)
        add(&to->attributes, key, value, key->uses_integers);
    return MPI_SUCCESS;
}

int kn_attr_copy_all(struct kn_object *from, struct kn_object *to)
{
    /* Callbacks may change the original, so this walks a snapshot, which has the oldest first. */
    struct kn_attribute *snapshot = NULL;
    for (const struct kn_attribute *each = from->attributes; each; each = each->next)
        add(&snapshot, each->key, each->value, each->is_integer);

    int rc = MPI_SUCCESS;
    for (; snapshot; drop(&snapshot, snapshot))
        if (rc == MPI_SUCCESS)
            rc = copy_attribute(from, snapshot, to);
    if (rc == MPI_SUCCESS)
        return rc;

    rc = kn_error_capture(rc);
    while (kn_attr_delete_all(to) != MPI_SUCCESS)
        drop(&to->attributes, to->attributes);
    return rc;
}
