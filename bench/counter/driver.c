/* Counts the system calls by which libibverbs reaches the kernel, whoever uses it and however. */
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tally.h"

/* "uverbs" is a device, and "infiniband" takes in rdma_cm and the channels of events too. */
static bool has_in_name(int descriptor, const char *word)
{
    int saved = errno;
    char link[32], name[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    bool found = readlink(link, name, sizeof name - 1) > 0 && strstr(name, word);
    errno = saved;
    return found;
}

static void tally_command(uint64_t command, const void *arguments)
{
    tally(command == IB_USER_VERBS_CMD_POST_SEND ? DOORBELLS : DRIVER_CALLS, 1);
    if (command == IB_USER_VERBS_CMD_REG_MR && arguments) {
        const struct ib_uverbs_reg_mr *region = arguments;
        tally_registration(region->start, region->length);
    }
}

/* Most commands of write() can also be wrapped in an ioctl. */
static void tally_ioctl(const struct ib_uverbs_ioctl_hdr *header)
{
    uint64_t command = UINT64_MAX;
    const void *arguments = NULL;
    if (header->object_id == UVERBS_OBJECT_DEVICE &&
        header->method_id == UVERBS_METHOD_INVOKE_WRITE)
        for (int i = 0; i < header->num_attrs; i++) {
            if (header->attrs[i].attr_id == UVERBS_ATTR_WRITE_CMD)
                command = header->attrs[i].data;
            if (header->attrs[i].attr_id == UVERBS_ATTR_CORE_IN)
                arguments = (const void *)(uintptr_t)header->attrs[i].data;
        }
    tally_command(command, arguments);
}

EXPORTED int ioctl(int descriptor, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == RDMA_VERBS_IOCTL)
        tally_ioctl(argument);
    return REAL(ioctl, descriptor, request, argument);
}

EXPORTED ssize_t write(int descriptor, const void *data, size_t bytes)
{
    const struct ib_uverbs_cmd_hdr *header = data;
    if (has_in_name(descriptor, "infiniband/uverbs"))
        tally_command(header->command, header + 1);
    else
        tally(DRIVER_CALLS, has_in_name(descriptor, "infiniband"));
    return REAL(write, descriptor, data, bytes);
}

EXPORTED ssize_t read(int descriptor, void *data, size_t bytes)
{
    tally(DRIVER_CALLS, has_in_name(descriptor, "infiniband"));
    return REAL(read, descriptor, data, bytes);
}
