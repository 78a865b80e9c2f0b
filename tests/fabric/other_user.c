/* Another user of a network library, after MPI_Init. With "ucx", rank 0 prints whether UCX reports
 * unmapping to it. With "ofi", it prints the providers that libfabric offers it. */
#include <dlfcn.h>

#include "check.h"

static void *function_of(const char *file, const char *name)
{
    void *library = dlopen(file, RTLD_LAZY);
    CHECK_THAT(library, "%s", dlerror());
    return dlsym(library, name);
}

static void ignore_event(int type, void *event, void *argument)
{
}

static void use_ucx(void)
{
    enum { VM_UNMAPPED = 1 << 17 };
    int (*set_handler)(int, int, void (*)(int, void *, void *), void *);
    *(void **)&set_handler = function_of("libucp.so.0", "ucm_set_event_handler");
    puts(set_handler(VM_UNMAPPED, 1000, ignore_event, NULL) == 0 ? "events" : "no events");
}

static void use_libfabric(void)
{
    int (*get_info)(uint32_t, char *, char *, uint64_t, void *, void **);
    char *(*describe)(void *, int);
    void (*free_info)(void *);
    *(void **)&get_info = function_of("libfabric.so.1", "fi_getinfo");
    *(void **)&describe = function_of("libfabric.so.1", "fi_tostr");
    *(void **)&free_info = function_of("libfabric.so.1", "fi_freeinfo");
    void *list = NULL;
    get_info(1 << 16 | 11, NULL, NULL, 0, NULL, &list);
    /* Each entry begins with a pointer to the next. */
    for (void *info = list; info; info = *(void **)info) {
        const char *name = strstr(describe(info, 0), "prov_name: ") + strlen("prov_name: ");
        printf("%.*s\n", (int)strcspn(name, ";\n"), name);
    }
    free_info(list);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    if (world_rank() == 0)
        strcmp(argv[1], "ucx") == 0 ? use_ucx() : use_libfabric();
    MPI_Finalize();
    return 0;
}
