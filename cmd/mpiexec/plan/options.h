/* mpiexec's command line, in the spellings of both Open MPI and Hydra. Mistakes are fatal. */
#pragma once

#include "control/world.h"
#include "plan/placement.h"
#include "plan/placement_options.h"

struct kn_environment_options {
    struct kn_words assignments; /* NAME=value */
    enum { KN_FORWARD_UNSET, KN_FORWARD_ALL, KN_FORWARD_NAMED } forwarding;
    struct kn_words names;
};

/* What is said between two colons. The first program's hosts serve those that name none. */
struct kn_program_options {
    uint32_t rank_count; /* 0 if not given */
    const char *soft_counts;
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
    bool tags, timestamps, merge, copies_only;
    enum kn_output_kind kind; /* KN_OUTPUT_LINES becomes a terminal where output goes to one */
};

struct kn_ending_options {
    /* These ends of a rank are no failure. */
    bool allows_any_status, allows_no_finalize;
    bool ignores_children; /* a spawned rank's failure that ends no other sets no status */
    bool shows_stacks;     /* in the report at the time limit */
    uint32_t stop_signal, timeout_signal, grace_seconds; /* 0 for the usual */
};

/* What decides which other flags are read. */
struct kn_flag_sources {
    bool wants_help, wants_version;
    const char *program_file, *hydra_file, *optional_parameter_files;
    struct kn_words parameter_files, parameter_folders, dropped_defaults;
};

struct kn_options {
    /* First, since a flag that sets no field has the offset 0. */
    bool is_dry_run, adopts_parent;
    struct kn_flag_sources sources;
    const char *defaults; /* a line that says which are in force, or NULL */
    struct kn_program_options *programs;
    size_t program_count;
    struct kn_program_options next; /* the one being read */
    struct kn_words wrapper;        /* goes before each program */

    const char *directory;
    struct kn_placement_options placement;
    /* Flags set some of these two, and kn_plan_make works out the rest from `placement`. */
    struct kn_policy policy;
    struct kn_binding binding;
    struct kn_environment_options environment;
    const char *variable_list, *variable_delimiter; /* mca_base_env_list */
    bool variable_list_is_default;

    const char *launcher, *launcher_command, *launcher_arguments, *srun_arguments;
    const char *launcher_components, *allocation_components; /* Open MPI's plm and ras */
    uint32_t fan_out;
    uint32_t lowest_port, port_count;

    struct kn_output_options output;
    struct kn_ending_options ending;
    const char *readers; /* as in struct kn_world */
    const char *pid_file;
    uint32_t timeout_seconds, universe_size;
    bool stops_on_exec, stops_in_init;
    bool allows_srun, forwards_x11;
};

void kn_options_parse(struct kn_options *options, struct kn_words arguments);
