#include "plan/host_file.h"

#include <string.h>

#include "base/compiler.h"
#include "base/suggest.h"
#include "bind/cpus.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/host_range.h"
#include "plan/text_file.h"

struct reader {
    struct kn_text_file file;
    size_t comment_line; /* where the open block comment began, or 0 */
};

static void blank_comments(struct reader *reader, char *line)
{
    for (char *c = line; *c; c++) {
        bool toggles = strncmp(c, reader->comment_line ? "*/" : "/*", 2) == 0;
        if (toggles) {
            reader->comment_line = reader->comment_line ? 0 : reader->file.line_number;
            *c++ = ' ';
        } else if (!reader->comment_line && (*c == '#' || strncmp(c, "//", 2) == 0)) {
            *c = '\0';
            return;
        }
        if (toggles || reader->comment_line)
            *c = ' ';
    }
}

/* Makes one word of "slots = 4" and of "n1 : 4". */
static void close_up(char *line)
{
    char *end = line;
    for (const char *c = line; *c;) {
        size_t blanks = strspn(c, KN_BLANKS);
        bool inits =
            (c[blanks] && strchr("=:", c[blanks])) || (end > line && strchr("=:", end[-1]));
        if (!blanks)
            *end++ = *c++;
        else if (!inits)
            *end++ = ' ';
        c += blanks;
    }
    *end = '\0';
}

/* The words of the next line that has any; none at the end of the file. */
static struct kn_words next_words(struct reader *reader)
{
    for (char *line; (line = kn_text_file_line(&reader->file));) {
        blank_comments(reader, line);
        close_up(line);
        if (line[strspn(line, " ")])
            return kn_words_split(line, " ");
    }
    if (reader->comment_line)
        kn_die("%s:%zu: this comment never ends", reader->file.path, reader->comment_line);
    return (struct kn_words){0};
}

enum field { SLOTS, MAX_SLOTS, USER, PORT, BINDING, UNUSED };

static enum field find_field(const char *name, const char *place)
{
    static const struct {
        const char *name;
        enum field field;
    } fields[] = {
        {"slots", SLOTS},         {"cpu", SLOTS},           {"count", SLOTS},
        {"max_slots", MAX_SLOTS}, {"max-slots", MAX_SLOTS}, {"slots_max", MAX_SLOTS},
        {"slots-max", MAX_SLOTS}, {"user", USER},           {"username", USER},
        {"port", PORT},           {"binding", BINDING},     {"ifhn", UNUSED},
    };
    struct kn_suggestion suggestion = {.given = name};
    for (size_t i = 0; i < KN_LENGTH(fields); i++) {
        if (strcasecmp(name, fields[i].name) == 0)
            return fields[i].field;
        kn_suggestion_offer(&suggestion, fields[i].name);
    }
    if (suggestion.best)
        kn_die("%s: unknown field \"%s\"; did you mean %s?", place, name, suggestion.best);
    kn_die("%s: unknown field \"%.60s\"; a host has slots, max_slots, user, port and binding",
           place, name);
}

/* Returns false for slots=0, which keeps a host out of the job. */
static bool read_field(struct kn_host *host, char *word, const char *place)
{
    if (!strchr(word, '='))
        kn_die(
            "%s: unexpected \"%.60s\"; write one host on a line, as NAME, NAME:N or NAME slots=N",
            place, word);
    enum field field = find_field(strsep(&word, "="), place);
    uint32_t port;
    if (field == SLOTS)
        return (host->slots = kn_hosts_parse_slots(word, place));
    if (field == MAX_SLOTS)
        return (host->max_slots = kn_hosts_parse_slots(word, place));
    if (field == BINDING)
        host->binding = word;
    if (field == USER)
        host->login.user = word;
    if (field == PORT && (!kn_number_parse(word, &port) || !port || port > UINT16_MAX))
        kn_die("%s: \"%.60s\" is not a port", place, word);
    if (field == PORT)
        host->login.port = word;
    return true;
}

struct kn_hosts kn_host_file_read(const char *path, struct kn_hosts allocation)
{
    struct reader reader = {0};
    kn_text_file_open(&reader.file, path, "host file");
    const char *place = reader.file.place;
    struct kn_hosts hosts = {0};
    for (struct kn_words words; (words = next_words(&reader)).count;) {
        struct kn_host like = {0};
        bool is_used = true;
        for (size_t i = 1; i < words.count; i++)
            is_used &= read_field(&like, words.items[i], place);
        struct kn_words names = kn_host_range_split(words.items[0]);
        for (size_t i = 0; is_used && i < names.count; i++)
            kn_hosts_add(&hosts, names.items[i], like, allocation, place);
    }
    if (!hosts.count)
        kn_die("the host file %s names no host with a slot", path);
    return hosts;
}

static bool are_slots(const char *text)
{
    struct kn_words pieces = kn_words_split(text, ";");
    for (size_t i = 0; i < pieces.count; i++) {
        struct kn_cpus ignored = {0};
        char *cores = pieces.items[i];
        if (strchr(cores, ':') && !kn_cpus_parse(&ignored, strsep(&cores, ":")))
            return false;
        if (strcmp(cores, "*") != 0 && !kn_cpus_parse(&ignored, cores))
            return false;
    }
    return pieces.count > 0;
}

struct entry {
    uint32_t rank;
    struct kn_host host;
    char *slots;
    size_t line_number;
};

static struct entry read_entry(struct kn_words words, struct kn_hosts allocation,
                               const struct kn_text_file *file)
{
    struct entry entry = {.line_number = file->line_number};
    char *host = words.count == 3 ? words.items[1] : NULL;
    if (!host || strcasecmp(words.items[0], "rank") != 0 ||
        !kn_number_parse(strsep(&host, "="), &entry.rank) || !host ||
        strncasecmp(words.items[2], "slot=", strlen("slot=")) != 0)
        kn_die("%s: expected a line such as \"rank 0=n1 slot=0-1\"", file->place);
    entry.slots = words.items[2] + strlen("slot=");
    if (!are_slots(entry.slots))
        kn_die("%s: \"%.60s\" is not a list of cores, such as 2-3 or 1:0-2", file->place,
               entry.slots);
    struct kn_hosts named = {0};
    kn_hosts_add(&named, host, (struct kn_host){.slots = 1}, allocation, file->place);
    if (named.count != 1 || named.items->slots != 1)
        kn_die("%s: a rank needs exactly one host", file->place);
    entry.host = *named.items;
    return entry;
}

struct kn_hosts kn_rank_file_read(const char *path, struct kn_hosts allocation,
                                  struct kn_words *slots)
{
    struct reader reader = {0};
    kn_text_file_open(&reader.file, path, "rank file");
    struct entry *entries = NULL;
    size_t count = 0;
    for (struct kn_words words; (words = next_words(&reader)).count;)
        KN_APPEND(entries, count) = read_entry(words, allocation, &reader.file);
    if (!count)
        kn_die("the rank file %s names no rank", path);

    struct kn_hosts hosts = {.items = kn_pool_alloc(count, sizeof *hosts.items), .count = count};
    *slots = (struct kn_words){kn_pool_alloc(count, sizeof *slots->items), count};
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->rank >= count || slots->items[entry->rank])
            kn_die("%s:%zu: rank %u does not fit; the file must name ranks 0 to %zu once each",
                   path, entry->line_number, entry->rank, count - 1);
        hosts.items[entry->rank] = entry->host;
        slots->items[entry->rank] = entry->slots;
    }
    return hosts;
}
