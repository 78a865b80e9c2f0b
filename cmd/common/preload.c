#include "common/preload.h"

#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/pool.h"
#include "common/self.h"

/* The module comes last, so that another allocator or a memory tool stays first. */
const char *kn_preload_for_checker(struct kn_words environment)
{
    const char *value = kn_words_value(environment, kn_settings[KOINE_CHECK].name);
    const char *json = kn_words_value(environment, kn_settings[KOINE_CHECK_JSON].name);
    if (!kn_setting_switch_from(KOINE_CHECK, value) && !(json && *json))
        return NULL;
    const char *module = kn_pool_format("%s/lib/koine/malloc.so", kn_self_prefix());
    const char *others = kn_words_value(environment, "LD_PRELOAD") ?: "";
    /* The loader splits its list at blanks and colons. */
    if (access(module, R_OK) != 0 || strpbrk(module, " :") || strstr(others, "/koine/malloc.so"))
        return NULL;
    return kn_pool_format("%s%s%s", others, *others ? ":" : "", module);
}
