#include "control/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#define LINE_MARK "\001K"

enum {
    HEADER_BYTES = 6 * sizeof(uint32_t),
    AGENT_DIGITS = 8,
    PREFIX_BYTES = sizeof LINE_MARK - 1 + AGENT_DIGITS,
    LINE_BYTES = 1000, /* Slurm keeps lines of up to 1024 bytes in one piece */
    ESCAPE = 0x1b,
    ESCAPE_FLIP = 0x40,
};

struct kn_view kn_view_of_text(const char *text)
{
    return (struct kn_view){text, strlen(text)};
}

struct kn_view kn_view_of_bytes(const struct kn_bytes *bytes)
{
    return (struct kn_view){bytes->data, bytes->size};
}

void kn_control_message_put(struct kn_bytes *frames, const struct kn_control_message *message)
{
    kn_bytes_put_number(frames, message->type);
    kn_bytes_put_number(frames, message->agent);
    kn_bytes_put_number(frames, message->world);
    kn_bytes_put_number(frames, message->rank);
    kn_bytes_put_number(frames, message->value);
    kn_bytes_put_number(frames, (uint32_t)message->body.size);
    kn_bytes_append(frames, message->body.data, message->body.size);
}

bool kn_control_message_take(struct kn_bytes *frames, struct kn_control_message *message)
{
    if (frames->size < HEADER_BYTES)
        return false;
    struct kn_view rest = kn_view_of_bytes(frames);
    message->type = kn_view_take_number(&rest);
    message->agent = kn_view_take_number(&rest);
    message->world = kn_view_take_number(&rest);
    message->rank = kn_view_take_number(&rest);
    message->value = kn_view_take_number(&rest);
    message->body.size = kn_view_take_number(&rest);
    message->body.data = rest.data;
    if (rest.size < message->body.size)
        return false;
    kn_bytes_consume(frames, HEADER_BYTES + message->body.size);
    return true;
}

static void put_line(struct kn_bytes *lines, const char *prefix, struct kn_view *rest)
{
    char *line = kn_bytes_reserve(lines, LINE_BYTES), *to = mempcpy(line, prefix, PREFIX_BYTES);
    /* An escape and the newline still fit after this. */
    const char *full = line + LINE_BYTES - 3;
    const char *from = rest->data, *end = from + rest->size;
    while (from < end && to < full) {
        size_t most = (size_t)KN_MIN(end - from, full - to), plain = strnlen(from, most);
        const char *special = memchr(from, '\n', plain);
        plain = special ? (size_t)(special - from) : plain;
        special = memchr(from, ESCAPE, plain);
        plain = special ? (size_t)(special - from) : plain;
        to = mempcpy(to, from, plain);
        from += plain;
        if (plain < most) {
            *to++ = ESCAPE;
            *to++ = (char)(*from++ ^ ESCAPE_FLIP);
        }
    }
    *to++ = '\n';
    lines->size += (size_t)(to - line);
    *rest = (struct kn_view){from, (size_t)(end - from)};
}

void kn_control_message_put_lines(struct kn_bytes *lines, const struct kn_control_message *report)
{
    static struct kn_bytes frame;
    char prefix[PREFIX_BYTES + 1];
    snprintf(prefix, sizeof prefix, LINE_MARK "%0*x", AGENT_DIGITS, report->agent);
    kn_control_message_put(&frame, report);
    for (struct kn_view rest = kn_view_of_bytes(&frame); rest.size;)
        put_line(lines, prefix, &rest);
    kn_bytes_consume(&frame, frame.size);
}

bool kn_line_sender(struct kn_view line, uint32_t *agent)
{
    if (line.size <= PREFIX_BYTES || memcmp(line.data, LINE_MARK, strlen(LINE_MARK)) != 0)
        return false;
    char digits[AGENT_DIGITS + 1] = {0};
    memcpy(digits, line.data + strlen(LINE_MARK), AGENT_DIGITS);
    *agent = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

void kn_line_decode(struct kn_view line, struct kn_bytes *frames)
{
    char *decoded = kn_bytes_reserve(frames, line.size), *to = decoded;
    for (const char *from = line.data + PREFIX_BYTES, *end = line.data + line.size - 1;
         from < end;) {
        const char *escape = memchr(from, ESCAPE, (size_t)(end - from));
        to = mempcpy(to, from, (size_t)((escape ? escape : end) - from));
        if (!escape)
            break;
        *to++ = (char)(escape[1] ^ ESCAPE_FLIP);
        from = escape + 2;
    }
    frames->size += (size_t)(to - decoded);
}
