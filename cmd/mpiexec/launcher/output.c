#include "launcher/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "common/pool.h"
#include "common/table.h"
#include "launcher/agents.h"
#include "launcher/console.h"
#include "launcher/ending.h"

/* A file, or a stream of the console if it has no path. */
struct destination {
    const char *path;
    int fd;
    size_t users;
    const struct kn_rank_stream *in_line; /* who left its last line unfinished */
};

struct kn_rank_stream {
    struct destination *target, *copy;
};

static void put_text(struct kn_bytes *bytes, const char *text)
{
    kn_bytes_append(bytes, text, strlen(text));
}

static void put_time(char *text, size_t size)
{
    struct tm now;
    strftime(text, size, "%F %T", localtime_r(&(time_t){time(NULL)}, &now));
}

static void expand(struct kn_bytes *bytes, const char *pattern,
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
            piece = kn_agents_get(report->agent)->login.host;
        else if (code == 's')
            piece = report->value == STDOUT_FILENO ? "stdout" : "stderr";
        else if (code == 't')
            put_time(text, sizeof text);
        put_text(bytes, piece);
    }
}

static char *expanded(const char *pattern, const struct kn_control_message *report)
{
    struct kn_bytes bytes = {0};
    expand(&bytes, pattern, report);
    kn_bytes_append(&bytes, "", 1);
    char *text = kn_pool_copy(bytes.data);
    kn_bytes_free(&bytes);
    return text;
}

static void fail_on(struct destination *file)
{
    kn_ending_record(1, kn_pool_format("cannot write to %s: %s", file->path, strerror(errno)));
    kn_ending_stop();
}

/* A file's record outlasts its use, so that a later world adds to it and does not empty it. */
static struct destination *open_file(char *path)
{
    static struct kn_table files;
    struct destination *file = kn_table_get(&files, path);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (file ? 0 : O_TRUNC);
    if (!file) {
        struct kn_pool *previous = kn_pool_use(NULL);
        file = kn_pool_alloc(1, sizeof *file);
        file->path = kn_pool_copy(path);
        kn_table_put(&files, file->path, file);
        kn_pool_use(previous);
    }
    if (file->users++)
        return file;
    kn_make_folders_above(path, 0777);
    file->fd = open(path, flags, 0666);
    if (file->fd < 0)
        fail_on(file);
    return file;
}

static void leave(struct destination *destination, const struct kn_rank_stream *stream)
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

static void choose_destinations(struct kn_rank_stream *stream,
                                const struct kn_output_options *options,
                                const struct kn_control_message *report)
{
    static struct destination console[] = {{.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    size_t index = report->value - STDOUT_FILENO;
    const char *pattern = options->file_patterns[index];
    stream->target = pattern ? open_file(expanded(pattern, report)) : &console[index];
    if (!options->copy_path)
        return;
    struct destination *copy = open_file(
        kn_pool_format("%s%s", options->copy_path, expanded(options->copy_pattern, report)));
    *(options->copies_only && !pattern ? &stream->target : &stream->copy) = copy;
}

static void write_to(struct destination *destination, struct kn_view bytes)
{
    if (!destination->path) {
        kn_console_write(destination->fd, bytes);
        return;
    }
    while (bytes.size) {
        ssize_t written = write(destination->fd, bytes.data, bytes.size);
        if (written < 0) {
            fail_on(destination);
            return;
        }
        bytes = (struct kn_view){bytes.data + written, bytes.size - (size_t)written};
    }
}

static struct kn_view label(const struct kn_output_options *options, struct kn_rank_stream *stream,
                            const struct kn_control_message *report)
{
    static struct kn_bytes labelled;
    kn_bytes_consume(&labelled, labelled.size);
    struct destination *target = stream->target;
    if (target->in_line && target->in_line != stream)
        put_text(&labelled, "\n");
    const char *end = report->body.data + report->body.size;
    for (const char *line = report->body.data, *next; line < end; line = next) {
        if (target->in_line != stream) {
            expand(&labelled, options->timestamps ? "[%t] " : "", report);
            expand(&labelled, options->tags ? "[%j,%r]<%s>:" : "", report);
            expand(&labelled, options->prefix ? options->prefix : "", report);
        }
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        kn_bytes_append(&labelled, line, (size_t)(next - line));
        target->in_line = newline ? NULL : stream;
    }
    return kn_view_of_bytes(&labelled);
}

void kn_output_deliver(const struct kn_output_options *options, struct kn_job_world *world,
                       const struct kn_control_message *report)
{
    if (!world->streams) {
        struct kn_pool *previous = kn_pool_use(&world->pool);
        world->streams = kn_pool_alloc(2 * (size_t)world->world.size, sizeof *world->streams);
        kn_pool_use(previous);
    }
    struct kn_rank_stream *stream =
        &world->streams[2 * report->rank + report->value - STDOUT_FILENO];
    if (!stream->target)
        choose_destinations(stream, options, report);
    if (stream->copy)
        write_to(stream->copy, report->body);
    if (!stream->target->path && stream->target->fd == STDERR_FILENO)
        kn_ending_note_errors(report->body);
    bool is_labelled = options->timestamps || options->tags || options->prefix;
    write_to(stream->target, is_labelled ? label(options, stream, report) : report->body);
}
