/* Any bytes reach mpiexec whole as a report, in lines that srun would not cut; and any lines that a
 * login prints can be decoded without harm. */
#include <assert.h>
#include <string.h>

#include "control/message.h"
#include "refusal.h"

enum { AGENT = 0xabc, LONGEST_LINE = 1024 };

/* Returns the length of the longest line that is part of a report. */
static size_t decode(struct kn_view text, struct kn_bytes *frames)
{
    size_t longest = 0;
    for (const char *end; text.size && (end = memchr(text.data, '\n', text.size));) {
        struct kn_view line = {text.data, (size_t)(end - text.data) + 1};
        text = (struct kn_view){end + 1, text.size - line.size};
        if (!kn_line_sender(line, &(uint32_t){0}))
            continue;
        kn_line_decode(line, frames);
        longest = line.size > longest ? line.size : longest;
    }
    return longest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct kn_view input = {(const char *)data, size};
    struct kn_bytes lines = {0}, frames = {0};
    struct kn_control_message report;
    kn_control_message_put_lines(&lines,
                                 &(struct kn_control_message){.agent = AGENT, .body = input});
    assert(!memchr(lines.data, '\0', lines.size));
    size_t longest = decode(kn_view_of_bytes(&lines), &frames);
    bool is_whole = kn_control_message_take(&frames, &report);
    assert(longest <= LONGEST_LINE && is_whole && !frames.size && report.agent == AGENT);
    assert(report.body.size == size && (!size || memcmp(report.body.data, data, size) == 0));

    decode(input, &frames);
    while (kn_control_message_take(&frames, &report))
        assert(report.body.size <= size);
    kn_bytes_free(&lines);
    kn_bytes_free(&frames);
    return 0;
}
