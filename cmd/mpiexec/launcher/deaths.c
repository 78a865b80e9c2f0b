#include "launcher/deaths.h"

#include <stdlib.h>
#include <string.h>

#include "base/rank_list.h"
#include "common/pool.h"
#include "common/table.h"
#include "common/words.h"

enum { MOST_HOSTS_NAMED = 4 };

static struct kn_death_line *find_line(struct kn_deaths *deaths, struct kn_death death)
{
    struct kn_death_line *line = deaths->lines;
    for (; line < deaths->lines + deaths->line_count; line++)
        if (line->first.world == death.world && strcmp(line->first.how, death.how) == 0)
            return line;
    if (deaths->line_count == KN_MOST_DEATH_LINES)
        return NULL;
    deaths->line_count++;
    line->first = death;
    line->first.how = kn_pool_copy(death.how);
    line->first.why = death.why ? kn_pool_copy(death.why) : NULL;
    return line;
}

void kn_deaths_add(struct kn_deaths *deaths, struct kn_death death)
{
    struct kn_pool *previous = kn_pool_use(NULL);
    struct kn_death_line *line = find_line(deaths, death);
    if (line)
        KN_APPEND(line->ranks, line->count) = (struct kn_dead_rank){death.rank, death.host};
    deaths->count++;
    kn_pool_use(previous);
}

int kn_deaths_status(const struct kn_deaths *deaths)
{
    return deaths->lines->first.status;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct kn_dead_rank *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static const char *name_hosts(const struct kn_death_line *line)
{
    struct kn_table seen = {0};
    struct kn_words named = {0};
    for (const struct kn_dead_rank *dead = line->ranks; dead < line->ranks + line->count; dead++) {
        if (kn_table_get(&seen, dead->host))
            continue;
        kn_table_put(&seen, dead->host, &seen);
        if (named.count < MOST_HOSTS_NAMED)
            kn_words_add(&named, dead->host);
    }
    const char *names = kn_words_join(named, ", ");
    const size_t more = seen.count - named.count;
    return more ? kn_pool_format("%s and %zu more", names, more) : names;
}

static const char *describe(struct kn_death_line *line)
{
    struct kn_rank_list ranks = {0};
    qsort(line->ranks, line->count, sizeof *line->ranks, compare_ranks);
    for (size_t i = 0; i < line->count; i++)
        kn_rank_list_add(&ranks, (int)line->ranks[i].rank, (int)line->ranks[i].rank);
    const char *how = line->first.how, *why = line->first.why;
    if (line->count > 1 && kn_word_matches(how, "was?*"))
        how = kn_pool_format("were%s", how + strlen("was"));
    return kn_pool_format("%s%s on %s %s%s%s", line->first.world ? "spawned " : "",
                          kn_rank_list_text(&ranks), name_hosts(line), how, why ? ": " : "",
                          why ?: "");
}

void kn_deaths_print(struct kn_deaths *deaths, struct kn_console *console)
{
    size_t more = deaths->count;
    for (size_t i = 0; i < deaths->line_count; i++) {
        kn_console_say(console, describe(&deaths->lines[i]));
        more -= deaths->lines[i].count;
    }
    if (more)
        kn_console_say(console, kn_pool_format("%zu more rank%s died", more, more == 1 ? "" : "s"));
}
