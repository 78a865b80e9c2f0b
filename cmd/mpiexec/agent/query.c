/* The ranks may need the agent in order to answer, so another process waits for them. */
#include "agent/query.h"

#include <fcntl.h>
#include <unistd.h>

#include "agent/reports.h"
#include "base/query_mailbox.h"
#include "common/pool.h"
#include "common/self.h"
#include "control/process.h"

struct query {
    struct kn_reader reader;
    uint32_t id;
    struct kn_agent *agent;
};

static void read_answer(struct kn_reader *reader)
{
    const struct query *query = KN_CONTAINER(reader, struct query, reader);
    if (!reader->open)
        kn_agent_report(query->agent,
                        (struct kn_control_message){.type = KN_REPORT_ANSWER,
                                                    .value = query->id,
                                                    .body = kn_view_of_bytes(&reader->bytes)});
}

void kn_query_start(struct kn_agent *agent, uint32_t id)
{
    struct query *query = kn_pool_alloc(1, sizeof *query);
    query->id = id;
    query->agent = agent;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        read_answer(&query->reader);
        return;
    }
    kn_reader_open(&query->reader, ends[0], read_answer);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    char *arguments[6] = {kn_pool_format("%s/bin/koine", kn_self_prefix()), "why",
                          kn_pool_format("%d", getpid())};
    char **flag = arguments + 3;
    if (id & KN_QUERY_JSON)
        *flag++ = "--json";
    if (id & KN_QUERY_STACKS)
        *flag = "--stacks";
    /* Without PATH, it does not go on to try the number as a Slurm job's. */
    kn_process_start(&(struct kn_process){.file = *arguments,
                                          .arguments = arguments,
                                          .environment = (char *[]){"PATH=/dev/null", NULL},
                                          .standard_fds = {nothing, ends[1], nothing},
                                          .dies_with_parent = true});
    close(nothing);
    close(ends[1]);
}
