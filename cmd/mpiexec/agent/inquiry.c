/* The ranks may need the agent in order to answer, so another process waits for them. */
#include "agent/inquiry.h"

#include <fcntl.h>
#include <unistd.h>

#include "agent/agent.h"
#include "base/query_mailbox.h"
#include "common/pool.h"
#include "common/self.h"
#include "link/process.h"

struct inquiry {
    struct kn_reader reader;
    uint32_t question;
};

static void read_answer(struct kn_reader *reader)
{
    if (!reader->open)
        kn_agent_report(
            (struct kn_message){.type = KN_REPORT_ANSWER,
                                .value = KN_CONTAINER(reader, struct inquiry, reader)->question,
                                .body = kn_span_of_bytes(&reader->bytes)});
}

void kn_inquiry_make(uint32_t question)
{
    struct inquiry *inquiry = kn_pool_alloc(1, sizeof *inquiry);
    inquiry->question = question;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        read_answer(&inquiry->reader);
        return;
    }
    kn_reader_open(&inquiry->reader, ends[0], read_answer);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    char *arguments[] = {kn_pool_format("%s/bin/koine", kn_self_prefix()), "why",
                         kn_pool_format("%d", getpid()), question & KN_QUERY_JSON ? "--json" : NULL,
                         NULL};
    /* Without PATH, it does not go on to try the number as a Slurm job's. */
    kn_process_start(&(struct kn_process){.file = *arguments,
                                          .arguments = arguments,
                                          .environment = (char *[]){"PATH=/dev/null", NULL},
                                          .standard_fds = {nothing, ends[1], nothing},
                                          .dies_with_parent = true});
    close(nothing);
    close(ends[1]);
}
