#include "launcher/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "launcher/state.h"

struct kn_rank_stream {
    struct kn_output_target *target, *copy;
};

enum kn_output_kind kn_output_kind(const struct kn_launcher *launcher)
{
    const struct kn_output_options *options = &launcher->plan->options.output;
    bool is_shown = !options->file_patterns[0] && !options->copy_path && isatty(STDOUT_FILENO);
    return options->kind == KN_OUTPUT_LINES && is_shown ? KN_OUTPUT_TERMINAL : options->kind;
}

static void put_text(struct kn_bytes *bytes, const char *text)
{
    kn_bytes_append(bytes, text, strlen(text));
}

static void put_time(char *text, size_t size)
{
    struct tm now;
    strftime(text, size, "%F %T", localtime_r(&(time_t){time(NULL)}, &now));
}

static void expand(const struct kn_launcher *launcher, struct kn_bytes *bytes, const char *pattern,
                   const struct kn_control_message *report)
{
    for (; *pattern; pattern++) {
        char text[32] = {*pattern};
        const char *piece = text;
        char code =
            (char)(*pattern == '%' && pattern[1] && strchr("rgjphst%", pattern[1]) ? *++pattern
                                                                                   : 0);
        if (code == 'r' || code == 'p')
            snprintf(text, sizeof text, "%u", code == 'r' ? report->rank : report->agent);
        else if (code == 'g' || code == 'j')
            snprintf(text, sizeof text, "%u", report->world + (code == 'j'));
        else if (code == 'h')
            piece = kn_agents_get(launcher, report->agent)->login.host;
        else if (code == 's')
            piece = report->value == STDOUT_FILENO ? "stdout" : "stderr";
        else if (code == 't')
            put_time(text, sizeof text);
        put_text(bytes, piece);
    }
}

static char *expanded(const struct kn_launcher *launcher, const char *pattern,
                      const struct kn_control_message *report)
{
    struct kn_bytes bytes = {0};
    expand(launcher, &bytes, pattern, report);
    kn_bytes_append(&bytes, "", 1);
    char *text = kn_pool_copy(bytes.data);
    kn_bytes_free(&bytes);
    return text;
}

static void fail_on(struct kn_launcher *launcher, struct kn_output_target *file)
{
    kn_ending_fail(launcher, 1,
                   kn_pool_format("cannot write to %s: %s", file->path, strerror(errno)));
}

/* A file's record outlasts its use, so that a later world adds to it and does not empty it. */
static struct kn_output_target *open_file(struct kn_launcher *launcher, char *path)
{
    struct kn_output_target *file = kn_table_get(&launcher->output.files, path);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (file ? 0 : O_TRUNC);
    if (!file) {
        struct kn_pool *previous = kn_pool_use(NULL);
        file = kn_pool_alloc(1, sizeof *file);
        file->path = kn_pool_copy(path);
        kn_table_put(&launcher->output.files, file->path, file);
        kn_pool_use(previous);
    }
    if (file->users++)
        return file;
    kn_make_folders_above(path, 0777);
    file->fd = open(path, flags, 0666);
    if (file->fd < 0)
        fail_on(launcher, file);
    return file;
}

static void leave(struct kn_output_target *destination, const struct kn_rank_stream *stream)
{
    static const struct kn_rank_stream departed;
    if (destination && destination->in_line == stream)
        destination->in_line = &departed;
    if (destination && destination->path && --destination->users == 0)
        close(destination->fd);
}

void kn_output_forget(const struct kn_job_world *world)
{
    for (size_t i = 0; world->streams && i < 2 * (size_t)world->world.size; i++) {
        leave(world->streams[i].target, &world->streams[i]);
        leave(world->streams[i].copy, &world->streams[i]);
    }
}

static void choose_destinations(struct kn_launcher *launcher, struct kn_rank_stream *stream,
                                const struct kn_output_options *options,
                                const struct kn_control_message *report)
{
    size_t index = report->value - STDOUT_FILENO;
    const char *pattern = options->file_patterns[index];
    launcher->output.console[index].fd = (int)report->value;
    stream->target = pattern ? open_file(launcher, expanded(launcher, pattern, report))
                             : &launcher->output.console[index];
    if (!options->copy_path)
        return;
    struct kn_output_target *copy =
        open_file(launcher, kn_pool_format("%s%s", options->copy_path,
                                           expanded(launcher, options->copy_pattern, report)));
    *(options->copies_only && !pattern ? &stream->target : &stream->copy) = copy;
}

static void write_to(struct kn_launcher *launcher, struct kn_output_target *destination,
                     struct kn_view bytes)
{
    if (!destination->path) {
        kn_console_write(&launcher->console, destination->fd, bytes);
        return;
    }
    while (bytes.size) {
        ssize_t written = write(destination->fd, bytes.data, bytes.size);
        if (written < 0) {
            fail_on(launcher, destination);
            return;
        }
        bytes = (struct kn_view){bytes.data + written, bytes.size - (size_t)written};
    }
}

static struct kn_view label(struct kn_launcher *launcher, const struct kn_output_options *options,
                            struct kn_rank_stream *stream, const struct kn_control_message *report)
{
    struct kn_bytes *labelled = &launcher->output.labelled;
    kn_bytes_consume(labelled, labelled->size);
    struct kn_output_target *target = stream->target;
    if (target->in_line && target->in_line != stream)
        put_text(labelled, "\n");
    const char *end = report->body.data + report->body.size;
    for (const char *line = report->body.data, *next; line < end; line = next) {
        if (target->in_line != stream) {
            expand(launcher, labelled, options->timestamps ? "[%t] " : "", report);
            expand(launcher, labelled, options->tags ? "[%j,%r]<%s>:" : "", report);
            expand(launcher, labelled, options->prefix ? options->prefix : "", report);
        }
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        kn_bytes_append(labelled, line, (size_t)(next - line));
        target->in_line = newline ? NULL : stream;
    }
    return kn_view_of_bytes(labelled);
}

void kn_output_deliver(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *report)
{
    const struct kn_output_options *options = &launcher->plan->options.output;
    if (!world->streams) {
        struct kn_pool *previous = kn_pool_use(&world->pool);
        world->streams = kn_pool_alloc(2 * (size_t)world->world.size, sizeof *world->streams);
        kn_pool_use(previous);
    }
    struct kn_rank_stream *stream =
        &world->streams[2 * report->rank + report->value - STDOUT_FILENO];
    if (!stream->target)
        choose_destinations(launcher, stream, options, report);
    if (stream->copy)
        write_to(launcher, stream->copy, report->body);
    if (!stream->target->path && stream->target->fd == STDERR_FILENO)
        kn_ending_note_errors(launcher, report->body);
    bool is_labelled = options->timestamps || options->tags || options->prefix;
    write_to(launcher, stream->target,
             is_labelled ? label(launcher, options, stream, report) : report->body);
}
