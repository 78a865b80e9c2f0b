/* Labelling the ranks' output, and sending it to the console or to files. */
#pragma once

#include "common/table.h"
#include "control/message.h"
#include "control/world.h"

struct kn_job_world;
struct kn_launcher;

/* A file, or a stream of the console if it has no path. */
struct kn_output_target {
    const char *path;
    int fd;
    size_t users;
    const struct kn_rank_stream *in_line; /* who left its last line unfinished */
};

struct kn_output {
    struct kn_output_target console[2];
    struct kn_table files;    /* their targets, by path */
    struct kn_bytes labelled; /* the piece of output that is being delivered */
};

/* Ranks get a terminal only if nothing but one shows their output, since programs write colours and
 * progress bars to it. */
enum kn_output_kind kn_output_kind(const struct kn_launcher *launcher);

void kn_output_deliver(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *report);

/* Closes the files that only this world writes to. */
void kn_output_forget(const struct kn_job_world *world);
