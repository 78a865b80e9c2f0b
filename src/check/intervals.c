/* A treap in the order of the starts, in which a node knows the highest end below it. */
#include "check/intervals.h"

#include "base/hash.h"

static uint64_t priority(const struct kn_interval *node)
{
    return kn_hash_number(0, (uintptr_t)node);
}

/* The child of `node` on whose side `interval` belongs. */
static int side_of(const struct kn_interval *node, const struct kn_interval *interval)
{
    return interval->start != node->start ? interval->start > node->start
                                          : (uintptr_t)interval > (uintptr_t)node;
}

static void update(struct kn_interval *node)
{
    node->highest_end = node->end;
    for (int side = 0; side < 2; side++)
        if (node->children[side])
            node->highest_end = KN_MAX(node->highest_end, node->children[side]->highest_end);
}

static void raise_child(struct kn_interval **root, int side)
{
    struct kn_interval *node = *root, *child = node->children[side];
    node->children[side] = child->children[!side];
    child->children[!side] = node;
    *root = child;
    update(node);
}

void kn_intervals_add(struct kn_interval **root, struct kn_interval *interval)
{
    if (*root) {
        const int side = side_of(*root, interval);
        kn_intervals_add(&(*root)->children[side], interval);
        if (priority((*root)->children[side]) > priority(*root))
            raise_child(root, side);
    } else {
        interval->children[0] = interval->children[1] = NULL;
        *root = interval;
    }
    update(*root);
}

void kn_intervals_remove(struct kn_interval **root, struct kn_interval *interval)
{
    struct kn_interval **children = interval->children;
    if (*root == interval && (!children[0] || !children[1])) {
        *root = children[!children[0]];
        return;
    }
    if (*root == interval)
        raise_child(root, priority(children[1]) > priority(children[0]));
    kn_intervals_remove(&(*root)->children[side_of(*root, interval)], interval);
    update(*root);
}

struct kn_interval *kn_intervals_find(struct kn_interval *root, struct kn_interval *with,
                                      bool (*accepts)(struct kn_interval *member,
                                                      struct kn_interval *with))
{
    for (; root && root->highest_end > with->start; root = root->children[1]) {
        struct kn_interval *found = kn_intervals_find(root->children[0], with, accepts);
        if (found || root->start >= with->end)
            return found;
        if (root->end > with->start && accepts(root, with))
            return root;
    }
    return NULL;
}
