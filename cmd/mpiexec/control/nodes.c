#include "control/nodes.h"

#include <string.h>

#include "common/pool.h"
#include "common/words.h"

static char *key_of(const char *host, const char *ends)
{
    return kn_word_lower(kn_pool_text(host, strcspn(host, ends)));
}

static void put_first(struct kn_table *table, const char *key, const char *node)
{
    if (!kn_table_get(table, key))
        kn_table_put(table, key, (void *)node);
}

void kn_nodes_add(struct kn_nodes *nodes, const char *host, const char *node)
{
    put_first(&nodes->by_name, key_of(host, ""), node);
    put_first(&nodes->by_short_name, key_of(host, "."), node);
}

const char *kn_nodes_find(const struct kn_nodes *nodes, const char *host)
{
    return kn_table_get(&nodes->by_name, key_of(host, ""))
               ?: kn_table_get(strchr(host, '.') ? &nodes->by_name : &nodes->by_short_name,
                               key_of(host, "."));
}
