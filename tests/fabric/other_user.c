/* Another user of a network library, after MPI_Init. With "ucx", rank 0 prints whether UCX reports
 * unmapping to it. With "ofi", it prints the providers that libfabric offers it. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "check.h"

static void *function_of(const char *file, const char *name)
{
    void *library = dlopen(file, RTLD_LAZY);
    CHECK_THAT(library, "%s", dlerror());
    return dlsym(library, name);
}

static void count_event(int type, void *event, void *count)
{
    ++*(volatile int *)count;
}

static void use_ucx(void)
{
    enum { VM_UNMAPPED = 1 << 17 };
    int (*set_handler)(int, int, void (*)(int, void *, void *), void *);
    *(void **)&set_handler = function_of("libucp.so.0", "ucm_set_event_handler");
    static int events;
    const int refusal = set_handler(VM_UNMAPPED, 1000, count_event, &events);
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    CHECK_THAT(refusal || *(volatile int *)&events, "it is promised events that do not come");
    puts(refusal ? "no events" : "events");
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
