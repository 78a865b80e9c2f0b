#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/local_socket.h"
#include "wireup/ancestors.h"
#include "wireup/pmi/agent.h"
#include "wireup/pmi/connection.h"
#include "wireup/stream.h"

static bool find_socket_name(pid_t agent, uint64_t *name)
{
    char text[64];
    glob_t fds;
    snprintf(text, sizeof text, "/proc/%d/fd/*", agent);
    if (glob(text, GLOB_NOSORT, NULL, &fds) != 0)
        return false;
    bool is_found = false;
    for (size_t i = 0; i < fds.gl_pathc && !is_found; i++) {
        memset(text, 0, sizeof text);
        is_found = readlink(fds.gl_pathv[i], text, sizeof text - 1) > 0 &&
                   sscanf(text, "/memfd:" KN_AGENT_SIGN, name) == 1;
    }
    globfree(&fds);
    return is_found;
}

void kn_pmi_recover_variables(void)
{
    uint64_t name;
    pid_t agent = kn_find_ancestor_below_ranks(KN_AGENT_NAME);
    int fd = agent && find_socket_name(agent, &name) ? kn_local_connect(name) : -1;
    if (fd < 0)
        return;
    static const char request[] = "cmd=get_variables\n";
    char reply[1024] = "";
    kn_stream_write(fd, request, strlen(request), KN_NEVER);
    /* The reply is shorter, and ends where the agent closes the socket. */
    kn_stream_read(fd, reply, sizeof reply - 1, KN_NEVER);
    close(fd);
    for (char *rest = reply, *value; (value = strsep(&rest, " "));) {
        const char *variable = strsep(&value, "=");
        if (value)
            setenv(variable, value, true);
    }
}
