#include "bind/cpus.h"

#include <stdlib.h>
#include <string.h>

#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/words.h"

struct kn_cpus kn_cpus_allowed(void)
{
    struct kn_cpus cpus;
    kn_must(sched_getaffinity(0, sizeof cpus.set, cpus.set), "learn which CPUs may be used");
    return cpus;
}

void kn_cpus_add(struct kn_cpus *cpus, unsigned cpu)
{
    CPU_SET_S(cpu, sizeof cpus->set, cpus->set);
}

bool kn_cpus_parse(struct kn_cpus *cpus, const char *list)
{
    struct kn_words ranges = kn_words_split(list, ",+");
    for (size_t i = 0; i < ranges.count; i++) {
        uint32_t first;
        uint32_t last;
        if (!kn_range_parse(ranges.items[i], "-", &first, &last) || last >= KN_MOST_CPUS)
            return false;
        for (unsigned cpu = first; cpu <= last; cpu++)
            kn_cpus_add(cpus, cpu);
    }
    return ranges.count > 0;
}

struct kn_cpu_sequence kn_cpus_sequence(const char *list)
{
    struct kn_cpu_sequence sequence = {0};
    struct kn_words ranges = kn_words_split(list, ",+");
    for (size_t i = 0; i < ranges.count; i++) {
        struct kn_cpus range = {0};
        if (!kn_cpus_parse(&range, ranges.items[i]) ||
            sequence.count + kn_cpus_count(&range) > KN_MOST_CPUS)
            return (struct kn_cpu_sequence){0};
        for (unsigned cpu = 0, left = kn_cpus_count(&range); left; cpu++)
            if (kn_cpus_have(&range, cpu)) {
                KN_APPEND(sequence.items, sequence.count) = cpu;
                left--;
            }
    }
    return sequence;
}

const char *kn_cpus_format(const struct kn_cpus *cpus)
{
    char *list = kn_cpu_list(cpus);
    const char *kept = kn_pool_copy(list);
    free(list);
    return kept;
}
