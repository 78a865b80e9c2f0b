/* The PMI-1 and PMI-2 clients go through a whole start-up against a server that says the input. */
#include <assert.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "wireup/placement.h"
#include "wireup/pmi/connection.h"
#include "wireup/stream.h"

struct kn_job kn_job;

int64_t kn_start_deadline(void)
{
    return KN_NEVER;
}

int kn_fail_to_start_in_time(void)
{
    abort();
}

static int start_up(const struct kn_launch_protocol *protocol)
{
    char name[KN_JOB_NAME_BYTES], value[KN_KVS_VALUE_BYTES] = "";
    size_t bytes;
    KN_TRY(protocol->start(name));
    KN_TRY(protocol->put("key", value, sizeof value));
    KN_TRY(protocol->fence("key"));
    KN_TRY(protocol->get(1, "key", value, &bytes));
    assert(bytes <= sizeof value);
    return MPI_SUCCESS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        abort();
    send(ends[0], data, size, MSG_DONTWAIT);
    shutdown(ends[0], SHUT_WR);
    /* The C library keeps every value that setenv() was ever given, but putenv() needs no copy. */
    static char variable[32];
    snprintf(variable, sizeof variable, "PMI_FD=%d", ends[1]);
    putenv(variable);
    putenv("PMI_RANK=0");
    putenv("PMI_SIZE=5");

    kn_job = (struct kn_job){0};
    kn_forget_fault();
    struct kn_reason why;
    const struct kn_launch_protocol *protocol =
        kn_launch_protocol_pmi.probe(&why)    ? &kn_launch_protocol_pmi
        : kn_launch_protocol_pmi2.probe(&why) ? &kn_launch_protocol_pmi2
                                              : NULL;
    if (protocol && start_up(protocol) != MPI_SUCCESS)
        assert(*kn_fault());
    kn_placement_clear();
    kn_pmi_close(NULL);
    close(ends[0]);
    return 0;
}
