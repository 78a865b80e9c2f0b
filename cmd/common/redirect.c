#include "common/redirect.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/settings.h"
#include "common/pool.h"
#include "common/self.h"

/* The loader ignores a longer path without a word. */
enum { LONGEST_PATH = 254 };

const char *kn_redirect_remove(const char *present)
{
    struct kn_words list = {0}, modules = kn_words_split(present, ":");
    for (size_t i = 0; i < modules.count; i++)
        if (!kn_word_matches(modules.items[i], "*/koine/redirect.so"))
            kn_words_add(&list, modules.items[i]);
    return kn_words_join(list, ":");
}

const char *kn_redirect_audit_list(const char *present)
{
    const char *module = kn_pool_format("%s/lib/koine/redirect.so", kn_self_prefix());
    if (access(module, R_OK) != 0)
        return NULL;
    if (strchr(module, ':') || strlen(module) > LONGEST_PATH) {
        fprintf(stderr,
                "%s: programs built for other MPIs will not run on Koine, because the loader "
                "cannot use %s; install Koine under a path that is shorter and has no colon\n",
                program_invocation_short_name, module);
        return NULL;
    }
    /* That of an outer job, or of another installation, gives way. */
    const char *others = kn_redirect_remove(present);
    return *others ? kn_pool_format("%s:%s", module, others) : module;
}

void kn_redirect_announce_gpu_support(struct kn_words *environment)
{
    static const char *const switches[] = {"MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA"};
    for (size_t i = 0; i < KN_LENGTH(switches) && kn_setting_switch(KOINE_GPU_BUFFERS); i++)
        if (!kn_words_value(*environment, switches[i]))
            kn_words_add(environment, kn_pool_format("%s=1", switches[i]));
}
