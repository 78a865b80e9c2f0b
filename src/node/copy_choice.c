#include "node/copy_choice.h"

#include "base/hash.h"
#include "base/valgrind.h"

enum {
    /* Caches take some messages to warm, so a trial goes on for as long as its cost falls. */
    SHORTEST_TRIAL = 3,
    LONGEST_TRIAL = 8,
    /* Trials that change nothing grow rarer. One of two copies lasts longer, since the sender has
     * chosen for all the messages that it has in flight. */
    FIRST_INTERVAL = 3,
    BACKOFF = 32,
    LONGEST_WITHOUT_SINGLE = 512,
    LONGEST_WITHOUT_TWO = 4096,
    /* Single copies are slow for a while after anything has emptied the caches, as a trial does. */
    DOUBTS_BORNE = 32,
    TIMING_PERIOD = 8,
};

/* An interruption must not look like a change, so a cost rises by at most this for each message. */
static const float MOST_RISE = 1.2F;

/* Near a tie, the way that leaves the sender's CPU free is better. */
static const float NEAR_TIE = 1.1F;

/* Memcheck would report a choice that depends on words which the program has not set. */
static bool is_under_valgrind;

KN_AT_LOAD void look_for_valgrind(void)
{
    is_under_valgrind = kn_valgrind(KN_VALGRIND_IS_RUNNING, NULL, 0);
}

bool kn_seems_unchanged(struct kn_sent_buffers *sent, const struct kn_data *data)
{
    enum { SAMPLES = 8 };
    if (data->type || is_under_valgrind)
        return false;
    uint64_t hash = kn_hash_number((uintptr_t)data->base, data->bytes);
    uint32_t *last = &sent->hashes[(uintptr_t)data->base * UINT64_C(0x9e3779b97f4a7c15) >> 58];
    for (size_t sample = 0, step = data->bytes / SAMPLES & -(size_t)KN_CACHE_LINE; sample < SAMPLES;
         sample++) {
        uint64_t word;
        memcpy(&word, data->base + sample * step, sizeof word);
        hash = kn_hash_number(hash, word);
    }
    const bool is_same = *last == (uint32_t)(hash >> 32);
    *last = (uint32_t)(hash >> 32);
    return is_same;
}

bool kn_copy_choice_wants_time(struct kn_copy_choice *choice, size_t bytes)
{
    struct kn_length_class *class = &choice->classes[kn_length_class(bytes)];
    if (kn_chooses_single_copy(choice->singles, bytes))
        return false;
    if (class->trials_left || class->messages % TIMING_PERIOD == 0 ||
        class->messages + SHORTEST_TRIAL >= class->trial_interval)
        return true;
    class->messages++;
    return false;
}

static void decide(struct kn_length_class *class)
{
    const bool single_is_best = class->costs[1] < class->costs[0] * NEAR_TIE;
    const bool is_clear = single_is_best && class->costs[1] * MOST_RISE < class->costs[0];
    const int longest = single_is_best ? LONGEST_WITHOUT_TWO : LONGEST_WITHOUT_SINGLE;
    if (single_is_best != class->single_is_best || !class->trial_interval)
        class->trial_interval = BACKOFF;
    else
        class->trial_interval =
            (uint16_t)(is_clear ? longest : KN_MIN(class->trial_interval * BACKOFF, longest));
    class->single_is_best = single_is_best;
    class->chosen_cost = class->costs[single_is_best];
    class->messages = class->trials_left = class->doubts = 0;
}

static void note_best(struct kn_length_class *class, float cost)
{
    float *best = &class->costs[class->single_is_best];
    const float other = class->costs[!class->single_is_best];
    *best = *best > 0 ? KN_MIN(cost, *best * MOST_RISE) : cost;
    if (class->trials_left)
        return;
    /* A single copy that has become cheaper is not worth a trial, which is costly. */
    if (class->single_is_best)
        class->chosen_cost = KN_MIN(*best, class->chosen_cost);
    /* The program now does something else, which the other way may suit. */
    const bool has_changed =
        class->messages >= BACKOFF && KN_MAX(*best, class->chosen_cost) >
                                          KN_MIN(*best, class->chosen_cost) * MOST_RISE * MOST_RISE;
    class->doubts = has_changed || (other > 0 && *best > other * MOST_RISE) ? class->doubts + 1 : 0;
    if (++class->messages >= (class->trial_interval ?: FIRST_INTERVAL) ||
        class->doubts > (class->single_is_best ? DOUBTS_BORNE : 0))
        class->trials_left = LONGEST_TRIAL;
}

static void note_trial(struct kn_length_class *class, float cost)
{
    float *tried = &class->costs[!class->single_is_best];
    const int number = LONGEST_TRIAL - --class->trials_left;
    const bool is_falling = cost * MOST_RISE < *tried;
    *tried = number == 1 ? cost : KN_MIN(cost, *tried);
    if (!class->trials_left || (number >= SHORTEST_TRIAL && !is_falling))
        decide(class);
}

void kn_copy_choice_note(struct kn_copy_choice *choice, size_t bytes, bool was_single, float cost)
{
    const int number = kn_length_class(bytes);
    struct kn_length_class *class = &choice->classes[number];
    if (was_single == class->single_is_best)
        note_best(class, cost);
    else if (class->trials_left)
        note_trial(class, cost);
    const unsigned is_single = class->single_is_best != (class->trials_left > 0);
    choice->singles = (uint16_t)((choice->singles & ~(1U << number)) | is_single << number);
}
