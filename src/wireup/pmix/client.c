#include "wireup/pmix/client.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"
#include "wireup/ancestors.h"

#define SYSTEM_LIBRARY "libpmix.so.2"
#define PATH_SEPARATORS ":\r\n"
#define BIND(library, name) (*(void **)&kn_pmix.name = dlsym(library, "PMIx_" #name))

struct kn_pmix kn_pmix;

/* A library that has run cannot be unloaded, and all versions have the same names, so no second
 * one can be started in the same process. */
static bool has_started_one;

static bool add_reason(struct kn_reason *why, const char *path, const char *problem)
{
    struct kn_reason earlier = *why;
    /* The loader's own messages begin with the path. */
    bool is_named = strncmp(problem, path, strlen(path)) == 0;
    return kn_decline(why, "%s%s%s%s%s", earlier.text, *earlier.text ? ", " : "",
                      is_named ? "" : path, is_named ? "" : ": ", problem);
}

/* A client that lacks one of the server's security modules warns of it, though another works. All
 * have "native", and a server that offers it has no need of more. */
static int initialize(void)
{
    bool choose = !getenv("PMIX_MCA_psec") && strstr(kn_env("PMIX_SECURITY_MODE") ?: "", "native");
    if (choose)
        setenv("PMIX_MCA_psec", "native", true);
    /* The library's thread inherits the mask, and so never takes the application's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int status = kn_pmix.Init(&kn_pmix.self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (choose)
        unsetenv("PMIX_MCA_psec");
    return status;
}

/* Before version 4, a client connects to Open MPI 5's launcher, but cannot read its answers. */
static bool is_too_old(void)
{
    const char *version = kn_pmix.Get_version();
    return kn_env("PRTE_LAUNCHED") &&
           strtol(version + strcspn(version, "0123456789"), NULL, 10) < 4;
}

static bool bind_calls(void *library)
{
    return BIND(library, Init) && BIND(library, Finalize) && BIND(library, Abort) &&
           BIND(library, Put) && BIND(library, Commit) && BIND(library, Fence_nb) &&
           BIND(library, Get) && BIND(library, Error_string) && BIND(library, Get_version);
}

static bool load(const char *path, struct kn_reason *why)
{
    kn_tsan_expect_other_threads();
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return add_reason(why, path, dlerror());
    const char *problem = !bind_calls(library) ? "not a PMIx library"
                          : is_too_old()       ? "this mpirun needs version 4 or later"
                                               : NULL;
    if (problem)
        dlclose(library);
    return !problem || add_reason(why, path, problem);
}

static bool add_start_failure(const char *path, int status, struct kn_reason *why)
{
    char problem[100];
    snprintf(problem, sizeof problem, "cannot talk to the server (%s)",
             status ? kn_pmix.Error_string(status) : "it started a job of its own");
    return add_reason(why, path, problem);
}

static bool try_library(const char *path, struct kn_reason *why)
{
    if (has_started_one || !load(path, why))
        return false;
    has_started_one = true;
    int status = initialize();
    return (status == 0 && strcmp(kn_pmix.self.job, kn_env("PMIX_NAMESPACE")) == 0) ||
           add_start_failure(path, status, why);
}

/* Starts the library with the modules that the server asks for, but away from the server, which
 * would take the end of this process for the rank's. */
static bool try_without_server(const char *path, struct kn_reason *why)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    if (!load(path, why))
        return false;
    for (char **variable = kn_environment(); *variable; variable++)
        if (fnmatch("PMIX_@(SERVER_*|SYSTEM_*|NAMESPACE|RANK)=*", *variable, FNM_EXTMATCH) == 0)
            *variable = "_=";
    int status = initialize();
    return status == 0 || status == KN_PMIX_UNREACHABLE || status == KN_PMIX_NO_NAMESPACE ||
           add_start_failure(path, status, why);
}

/* In a child, so that a failure leaves no trace here. */
static bool works_in_child(const char *path, struct kn_reason *why)
{
    struct result {
        bool is_given, passes;
        struct kn_reason why;
    } *result =
        mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (result == MAP_FAILED)
        return add_reason(why, path, strerror(errno));
    pid_t child = fork();
    if (child == 0) {
        bool passes = try_without_server(path, why);
        *result = (struct result){true, passes, *why};
        _exit(0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    bool passes = result->passes;
    if (result->is_given)
        *why = result->why;
    else
        add_reason(why, path, child < 0 ? strerror(errno) : "crashes");
    munmap(result, sizeof *result);
    return passes;
}

static bool try_list(const char *list, struct kn_reason *why)
{
    char *paths = kn_copy_string(list), *rest = paths;
    bool found = false;
    while (rest && !has_started_one) {
        const char *path = strsep(&rest, PATH_SEPARATORS);
        found = *path && (!rest || works_in_child(path, why)) && try_library(path, why);
    }
    free(paths);
    return found;
}

/* The server's own library is sure to match it. */
static bool try_launchers_library(struct kn_reason *why)
{
    char path[PATH_MAX];
    return kn_find_ancestors_file("/libpmix.so", path) && try_library(path, why);
}

bool kn_pmix_connect(struct kn_reason *why)
{
    const char *list = kn_setting_text(KOINE_PMIX_LIBRARY);
    struct kn_reason tried = {""};
    if (*list)
        return try_list(list, &tried) ||
               kn_decline(why, "nothing in KOINE_PMIX_LIBRARY works: %s", tried.text);
    return try_launchers_library(&tried) || try_library(SYSTEM_LIBRARY, &tried) ||
           kn_decline(why, "no library works, so name one in KOINE_PMIX_LIBRARY: %s", tried.text);
}

bool kn_pmix_inspect(struct kn_reason *what)
{
    const char *list = kn_setting_text(KOINE_PMIX_LIBRARY);
    char *paths = kn_copy_string(*list ? list : SYSTEM_LIBRARY);
    bool found = false;
    *what = (struct kn_reason){""};
    for (char *rest = paths; rest && !found;) {
        const char *path = strsep(&rest, PATH_SEPARATORS);
        found = *path && load(path, what);
    }
    free(paths);
    if (!found)
        return false;
    /* The version is followed by those of the standard, in brackets. */
    const char *version = kn_pmix.Get_version();
    const char *end = strstr(version, " (") ?: strchr(version, '\0');
    snprintf(what->text, sizeof what->text, "%.*s", (int)(end - version), version);
    return true;
}
