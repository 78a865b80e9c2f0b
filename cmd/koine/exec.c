/* koine exec: what mpiexec does for the programs of other MPIs and for the checker, under any
 * launcher. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "commands.h"
#include "common/die.h"
#include "common/preload.h"
#include "common/redirect.h"
#include "common/singletons.h"
#include "wireup/slurm/step.h"

/* The shell's conventions. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

static struct kn_words own_environment(void)
{
    struct kn_words environment = {0};
    for (char **variable = environ; *variable; variable++)
        kn_words_add(&environment, *variable);
    return environment;
}

int kn_command_exec(char **arguments)
{
    if (*arguments && strcmp(*arguments, "--") == 0)
        arguments++;
    if (!*arguments)
        kn_die("exec needs a program to run");
    const char *list =
        kn_setting_switch(KOINE_REDIRECT) ? kn_redirect_audit_list(getenv("LD_AUDIT")) : NULL;
    if (list || getenv("LD_AUDIT"))
        kn_must(setenv("LD_AUDIT", list ?: kn_redirect_remove(getenv("LD_AUDIT")), true),
                "set LD_AUDIT");
    const char *preloaded = kn_preload_for_checker(own_environment());
    if (preloaded)
        kn_must(setenv("LD_PRELOAD", preloaded, true), "set LD_PRELOAD");
    struct kn_words environment = own_environment();
    if (list)
        kn_redirect_announce_gpu_support(&environment);
    if (!kn_step_is_at_prompt())
        kn_forbid_singletons(&environment);
    execvpe(*arguments, arguments, environment.items ?: environ);
    int error = errno;
    fprintf(stderr, "koine: cannot run %s: %s\n", *arguments, strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}
