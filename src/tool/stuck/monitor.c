#include "tool/stuck/monitor.h"

#include "node/node.h"
#include "node/region.h"
#include "tool/stuck/blocked.h"
#include "tool/stuck/deadlock.h"
#include "tool/stuck/wave.h"
#include "wireup/wireup.h"

static bool stopped;
/* The one being answered, or 0. */
static uint32_t question;

/* The asker resolves the sites, so that no rank is held up by reading debug information. */
static void answer(const struct kn_wave_counters *counters, struct kn_lines *lines)
{
    struct kn_query_mailbox *mailbox = &kn_node->mailbox;
    const size_t bytes = kn_lines_pack(lines, NULL);
    struct kn_region region;
    /* The asker may have given up, and another be in its place. */
    if (atomic_load_explicit(&mailbox->query, memory_order_relaxed) == question &&
        kn_region_create(bytes, &region) == MPI_SUCCESS) {
        kn_lines_pack(lines, region.base);
        mailbox->answer_offset = region.name;
        mailbox->answer_bytes = bytes;
        kn_region_detach(&region, false);
        atomic_store_explicit(&mailbox->answered, question, memory_order_release);
    }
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
        kn_wave_start(asked & KN_QUERY_STACKS ? KN_ASK_STACKS : KN_ASK_LINES, answer);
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
    kn_packets_register(KN_PACKET_MARKER, KN_PACKET_MARKER,
                        (struct kn_packet_handlers){kn_marker_arrived, NULL});
    kn_monitor = &monitor;
    struct kn_query_mailbox *mailbox = &kn_node->mailbox;
    atomic_store_explicit(&mailbox->job, kn_job.id, memory_order_relaxed);
    atomic_store_explicit(&mailbox->ranks, kn_job.size, memory_order_relaxed);
    atomic_store_explicit(&mailbox->nodes, kn_job.nodes, memory_order_relaxed);
    atomic_store_explicit(&mailbox->state, KN_MAILBOX_OPEN, memory_order_release);
    return MPI_SUCCESS;
}

void kn_monitor_stop(void)
{
    stopped = true;
}
