#include "comm/memory_kinds.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/settings.h"

static const char *const kinds[] = {"mpi", "system", "mpi:alloc_mem", "mpi:win_allocate",
                                    "mpi:win_allocate_shared"};
enum { DEFAULT_KINDS = 2, UNSUPPORTED = KN_LENGTH(kinds), LIST_BYTES = 80 };

static const char separators[] = ", \t\r\n";

/* Takes the next kind off a list. Returns its place in `kinds`, or UNSUPPORTED; -1 at the end. */
static int take_kind(const char **list)
{
    const char *kind = *list + strspn(*list, separators);
    size_t length = strcspn(kind, separators);
    *list = kind + length;
    for (int i = 0; i < UNSUPPORTED; i++)
        if (strlen(kinds[i]) == length && strncasecmp(kinds[i], kind, length) == 0)
            return i;
    return length ? UNSUPPORTED : -1;
}

static void append_once(char *list, bool *listed, int kind)
{
    size_t used = strlen(list);
    if (kind != UNSUPPORTED && !listed[kind]) {
        snprintf(list + used, LIST_BYTES - used, "%s%s", used ? "," : "", kinds[kind]);
        listed[kind] = true;
    }
}

char *kn_memory_kinds_grant(const struct kn_info *info)
{
    const char *requested =
        kn_info_find(info, KN_MEMORY_KINDS_KEY) ?: kn_setting_text(KOINE_MEMORY_KINDS);
    char *list = kn_allocate(LIST_BYTES, 1);
    bool listed[UNSUPPORTED] = {false};
    for (int kind; (kind = take_kind(&requested)) >= 0;)
        append_once(list, listed, kind);
    for (int kind = 0; kind < DEFAULT_KINDS; kind++)
        append_once(list, listed, kind);
    return list;
}

void kn_memory_kinds_report(struct kn_info *info_used, const struct kn_session *session)
{
    char *worlds = session ? NULL : kn_memory_kinds_grant(NULL);
    kn_info_put(info_used, KN_MEMORY_KINDS_KEY, session ? session->memory_kinds : worlds);
    free(worlds);
}

void kn_memory_kinds_assert(struct kn_info *hints, const struct kn_info *info)
{
    static const char key[] = "mpi_assert_memory_alloc_kinds";
    const char *asserted = kn_info_find(info, key), *rest = asserted;
    if (!asserted)
        return;
    for (int kind; (kind = take_kind(&rest)) >= 0;)
        if (kind == UNSUPPORTED)
            return;
    kn_info_put(hints, key, asserted);
}
