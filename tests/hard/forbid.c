/* forbid CALL... -- PROGRAM...: runs the program with those system calls failing, as a container's
 * seccomp profile has them. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

#define CALL(name)                                                                                 \
    {                                                                                              \
#name, SYS_##name                                                                          \
    }

static const struct {
    const char *name;
    unsigned number;
} calls[] = {CALL(process_vm_readv),
             CALL(process_vm_writev),
             CALL(pidfd_getfd),
             CALL(membarrier),
             CALL(mbind),
             CALL(memfd_create),
             CALL(userfaultfd)};

static void forbid(const char *name)
{
    size_t i = 0;
    while (strcmp(calls[i].name, name) != 0)
        CHECK(++i < sizeof calls / sizeof *calls);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    CHECK(syscall(calls[i].number, -1L, 0L, 0L, 0L, 0L, 0L) < 0 && errno == EPERM);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    while (strcmp(*++argv, "--") != 0)
        forbid(*argv);
    execv(argv[1], argv + 1);
    CHECK(!"the program can be run");
}
