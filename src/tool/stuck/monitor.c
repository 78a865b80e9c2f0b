#include "tool/stuck/monitor.h"

#include <stdlib.h>

#include "node/node.h"
#include "node/region.h"
#include "tool/stuck/blocked.h"
#include "tool/stuck/deadlock.h"
#include "tool/stuck/wave.h"
#include "wireup/wireup.h"

enum { LINES_SHOWN = 100 };

static bool stopped;
/* The one being answered, or 0. */
static uint32_t question;

static void leave_answer(const char *text, size_t bytes)
{
    struct kn_query_mailbox *mailbox = &kn_node->mailbox;
    struct kn_region region;
    /* The asker may have given up, and another be in its place. */
    if (atomic_load_explicit(&mailbox->query, memory_order_relaxed) != question ||
        kn_region_create(bytes, &region) != MPI_SUCCESS)
        return;
    memcpy(region.base, text, bytes);
    mailbox->answer_offset = region.name;
    mailbox->answer_bytes = bytes;
    kn_region_detach(&region, false);
    atomic_store_explicit(&mailbox->answered, question, memory_order_release);
}

static void answer(const struct kn_wave_counters *counters, const struct kn_lines *lines)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    if (out && question & KN_QUERY_JSON) {
        fprintf(out, "{\"ranks\": %d, \"nodes\": %d, \"states\": ", kn_job.size, kn_job.nodes);
        kn_lines_print_json(out, lines);
        fputs("}\n", out);
    } else if (out) {
        fprintf(out, "A job of %d rank%s on %d node%s:\n", kn_job.size, kn_job.size > 1 ? "s" : "",
                kn_job.nodes, kn_job.nodes > 1 ? "s" : "");
        kn_lines_print(out, lines, LINES_SHOWN);
    }
    if (out && fclose(out) == 0)
        leave_answer(text, bytes);
    free(text);
    question = 0;
}

static bool has_question(void)
{
    return atomic_load_explicit(&kn_node->mailbox.query, memory_order_relaxed) !=
           atomic_load_explicit(&kn_node->mailbox.taken, memory_order_relaxed);
}

static void take_question(void)
{
    uint32_t asked = atomic_load_explicit(&kn_node->mailbox.query, memory_order_relaxed);
    if (atomic_exchange_explicit(&kn_node->mailbox.taken, asked, memory_order_relaxed) != asked) {
        question = asked;
        kn_wave_start(KN_ASK_LINES, answer);
    }
}

static void look(void)
{
    if (stopped)
        return;
    if (!question && has_question())
        take_question();
    kn_deadlock_look();
    kn_blocked_look();
    kn_waves_advance();
}

static bool is_due(void)
{
    return has_question() || kn_waves_are_open();
}

int kn_monitor_start(int library_threads)
{
    static const struct kn_monitor monitor = {kn_blocked_note_end_of_wait, look, is_due};
    KN_TRY(kn_deadlock_setup(library_threads));
    kn_packets_register(
        KN_PACKET_WAVE, KN_PACKET_WAVE,
        (struct kn_packet_handlers){kn_wave_packet_arrived, kn_wave_packet_arriving});
    kn_monitor = &monitor;
    struct kn_query_mailbox *mailbox = &kn_node->mailbox;
    atomic_store_explicit(&mailbox->job, kn_job.id, memory_order_relaxed);
    atomic_store_explicit(&mailbox->ranks, kn_job.size, memory_order_relaxed);
    atomic_store_explicit(&mailbox->state, KN_MAILBOX_OPEN, memory_order_release);
    return MPI_SUCCESS;
}

void kn_monitor_stop(void)
{
    stopped = true;
}
