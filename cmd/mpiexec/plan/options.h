/* mpiexec's command line, in the spellings of both Open MPI and Hydra. Mistakes are fatal. */
#pragma once

#include "control/world.h"
#include "plan/placement.h"

struct kn_environment_options {
    struct kn_words assignments; /* NAME=value */
    bool is_selective;           /* forward only `names` */
    struct kn_words names;
};

/* What is said between two colons. The first program's hosts serve those that name none. */
struct kn_program_options {
    uint32_t rank_count; /* 0 if not given */
    struct kn_words arguments;
    struct kn_words host_lists;
    const char *host_file;
    const char *directory, *search_path;
    struct kn_environment_options environment;
};

struct kn_output_options {
    const char *prefix;
    const char *file_patterns[2]; /* for standard output and error */
    /* A rank's copy is at this path, as it stands, followed by the pattern. */
    const char *copy_path, *copy_pattern;
    bool tags, timestamps, merge, copies_only, is_buffered;
};

struct kn_options {
    bool wants_help, wants_version, is_dry_run, adopts_parent;
    struct kn_program_options *programs;
    size_t program_count;
    struct kn_program_options next; /* the one being read */
    const char *program_file;

    const char *default_host_file, *rank_file, *directory;
    struct kn_policy policy;
    enum kn_level per_object_level; /* policy.per_host counts ranks on each such object */
    bool avoid_this_host;
    struct kn_binding binding;
    struct kn_environment_options environment;

    const char *launcher, *launcher_command, *launcher_arguments;
    uint32_t fan_out;
    uint32_t lowest_port, port_count;

    struct kn_output_options output;
    uint32_t input_rank, timeout_seconds, universe_size;
    bool survives_failures, allows_srun;
};

void kn_options_parse(struct kn_options *options, struct kn_words arguments);
