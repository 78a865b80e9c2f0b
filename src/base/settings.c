#include "base/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings_file.h"
#include "base/suggest.h"

#define PREFIX "KOINE_"

const struct kn_setting_row kn_settings[] = {
#define KN_SETTING(name, type, fallback, help) {PREFIX #name, KN_SETTING_##type, fallback, help},
#include "base/settings.def"
#undef KN_SETTING
};

/* Under RTLD_DEEPBIND, `environ` is not the program's copy that the C library has filled. After
 * clearenv(), both are NULL. */
char **kn_environment(void)
{
    static char *none[] = {NULL};
    if (environ)
        return environ;
    char ***own = dlsym(dlopen(NULL, RTLD_LAZY), "__environ");
    return *own ?: none;
}

const char *kn_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *overrides[KN_SETTING_COUNT];

static char *held[KN_SETTING_COUNT];
static bool environment_is_held;

void kn_settings_hold_environment(void)
{
    if (environment_is_held)
        return;
    for (int i = 0; i < KN_SETTING_COUNT; i++) {
        const char *text = kn_env(kn_settings[i].name);
        held[i] = text ? kn_copy_string(text) : NULL;
    }
    environment_is_held = true;
}

static const char *text_in_environment(enum kn_setting setting)
{
    return environment_is_held ? held[setting] : kn_env(kn_settings[setting].name);
}

static const char *text_below_environment(enum kn_setting setting)
{
    const struct kn_file_entry *entry = &kn_settings_file()->values[setting];
    return entry->line ? entry->text : kn_settings[setting].fallback;
}

const char *kn_setting_text(enum kn_setting setting)
{
    return overrides[setting] ?: text_in_environment(setting) ?: text_below_environment(setting);
}

int kn_setting_line(enum kn_setting setting)
{
    const struct kn_file_entry *entry = &kn_settings_file()->values[setting];
    return kn_setting_text(setting) == entry->text ? entry->line : 0;
}

/* The parsers return -1 for text of the wrong form. */
static int64_t parse_switch(const char *text)
{
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    for (size_t i = 0; i < KN_LENGTH(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int64_t)i % 2;
    return -1;
}

static int64_t parse_auto_switch(const char *text)
{
    return strcasecmp(text, "auto") == 0 ? KN_SWITCH_AUTO : parse_switch(text);
}

static double parse_number(const char *text, char **rest)
{
    /* The program may have chosen a locale that writes 0,5. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double amount = strtod_l(text, rest, plain);
    freelocale(plain);
    return amount;
}

int64_t kn_parse_duration(const char *text)
{
    static const struct {
        const char *name;
        double nanoseconds;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"", 1e9}, {"min", 6e10}};
    char *unit;
    double amount = parse_number(text, &unit);
    if (unit == text || !(amount >= 0))
        return -1;
    unit += strspn(unit, " ");
    for (size_t i = 0; i < KN_LENGTH(units); i++)
        if (strcasecmp(unit, units[i].name) == 0)
            return (int64_t)KN_MIN(amount * units[i].nanoseconds, 1e18);
    return -1;
}

static int64_t parse_size(const char *text)
{
    if (parse_switch(text) >= 0)
        return parse_switch(text) ? KN_SIZE_AUTOMATIC : 0;
    char *unit;
    double amount = parse_number(text, &unit);
    if (unit == text || !(amount >= 0))
        return -1;
    unit += strspn(unit, " ");
    static const char prefixes[] = "kKmMgGtT";
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    if (prefix) {
        amount *= (double)(INT64_C(1024) << (prefix - prefixes) / 2 * 10);
        unit += unit[1] == 'i' ? 2 : 1;
    }
    return !*unit || strcasecmp(unit, "B") == 0 ? (int64_t)KN_MIN(amount, 1e18) : -1;
}

static int64_t parsed(enum kn_setting setting, int64_t (*parse)(const char *))
{
    int64_t value = parse(kn_setting_text(setting));
    return value >= 0 ? value : parse(kn_settings[setting].fallback);
}

bool kn_setting_switch_from(enum kn_setting setting, const char *text)
{
    int64_t value = parse_switch(text && *text ? text : text_below_environment(setting));
    return value >= 0 ? value : parse_switch(kn_settings[setting].fallback);
}

bool kn_setting_switch(enum kn_setting setting)
{
    return parsed(setting, parse_switch);
}

enum kn_auto_switch kn_setting_auto_switch(enum kn_setting setting)
{
    return parsed(setting, parse_auto_switch);
}

int64_t kn_setting_duration(enum kn_setting setting)
{
    return parsed(setting, kn_parse_duration);
}

int64_t kn_setting_size(enum kn_setting setting)
{
    return parsed(setting, parse_size);
}

bool kn_setting_override(enum kn_setting setting, const char *text)
{
    enum kn_setting_type type = kn_settings[setting].type;
    text = *text ? text : kn_settings[setting].fallback;
    if ((type == KN_SETTING_SWITCH && parse_switch(text) < 0) ||
        (type == KN_SETTING_AUTO_SWITCH && parse_auto_switch(text) < 0) ||
        (type == KN_SETTING_DURATION && kn_parse_duration(text) < 0) ||
        (type == KN_SETTING_SIZE && parse_size(text) < 0))
        return false;
    free(overrides[setting]);
    overrides[setting] = kn_copy_string(text);
    return true;
}

bool kn_is_switch(const char *text)
{
    return parse_switch(text) >= 0;
}

int kn_settings_check(void)
{
    KN_TRY(kn_settings_file_check());
    for (int i = 0; i < KN_SETTING_COUNT; i++) {
        const char *name = kn_settings[i].name, *text = kn_setting_text(i);
        if (kn_settings[i].type == KN_SETTING_SWITCH && parse_switch(text) < 0)
            return kn_fail(MPI_ERR_OTHER, "%s is '%s'; give 1 or 0", name, text);
        if (kn_settings[i].type == KN_SETTING_AUTO_SWITCH && parse_auto_switch(text) < 0)
            return kn_fail(MPI_ERR_OTHER, "%s is '%s'; give auto, on or off", name, text);
        if (kn_settings[i].type == KN_SETTING_DURATION && kn_parse_duration(text) < 0)
            return kn_fail(MPI_ERR_OTHER, "%s is '%s'; give a time, such as 50us, 2ms or 30s", name,
                           text);
        if (kn_settings[i].type == KN_SETTING_SIZE && parse_size(text) < 0)
            return kn_fail(MPI_ERR_OTHER, "%s is '%s'; give on, off or a size, such as 512M or 2G",
                           name, text);
    }
    return MPI_SUCCESS;
}

void kn_settings_locate_fault(void)
{
    for (int i = 0; i < KN_SETTING_COUNT; i++)
        if (kn_setting_line(i) && strstr(kn_fault(), kn_settings[i].name))
            kn_describe_fault("%s (%s is set at %s:%d)", kn_fault(), kn_settings[i].name,
                              kn_settings_file()->path, kn_setting_line(i));
}

/* The file may leave the prefix out. */
static const char *nearest_name(const char *name)
{
    char whole[128];
    snprintf(whole, sizeof whole, "%s%.100s", strncmp(name, PREFIX, strlen(PREFIX)) ? PREFIX : "",
             name);
    struct kn_suggestion suggestion = {.given = whole};
    for (int i = 0; i < KN_SETTING_COUNT; i++)
        kn_suggestion_offer(&suggestion, kn_settings[i].name);
    return suggestion.best;
}

void kn_settings_find_unknown_names(void (*tell)(const char *name, const char *meant))
{
    char name[PATH_MAX + 256];
    for (char **entry = kn_environment(); *entry; entry++) {
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
            continue;
        snprintf(name, sizeof name, "%.*s", (int)KN_MIN(strcspn(*entry, "="), 127), *entry);
        const char *meant = nearest_name(name);
        if (!meant || strcmp(meant, name) != 0)
            tell(name, meant);
    }
    const struct kn_settings_file *file = kn_settings_file();
    for (int i = 0; i < KN_MOST_STRAYS && file->strays[i].line; i++) {
        const struct kn_file_entry *stray = &file->strays[i];
        snprintf(name, sizeof name, "%s:%d: %.127s", file->path, stray->line, stray->text);
        tell(name, nearest_name(stray->text));
    }
}

static void warn_of_name(const char *name, const char *meant)
{
    if (meant)
        kn_warn("%s is not a setting, and is ignored; did you mean %s?", name, meant);
    else
        kn_warn("%s is not a setting, and is ignored", name);
}

void kn_settings_warn_of_unknown_names(void)
{
    kn_settings_find_unknown_names(warn_of_name);
}
