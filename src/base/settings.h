/* The KOINE_* settings, which settings.def lists: from the environment, or else from the settings
 * file. An empty value counts as not set. */
#pragma once

#include "base/compiler.h"

enum kn_setting {
#define KN_SETTING(name, type, fallback, help) KOINE_##name,
#include "base/settings.def"
#undef KN_SETTING
    KN_SETTING_COUNT
};

enum kn_setting_type {
    KN_SETTING_TEXT,
    KN_SETTING_SWITCH,
    KN_SETTING_AUTO_SWITCH,
    KN_SETTING_DURATION,
    KN_SETTING_SIZE
};

extern const struct kn_setting_row {
    const char *name;
    enum kn_setting_type type;
    const char *fallback, *help;
} kn_settings[KN_SETTING_COUNT];

/* Fails on a value of the wrong form, for which the functions below give the default. */
int kn_settings_check(void);
void kn_settings_warn_of_unknown_names(void);
/* A name from the file comes after its place. `meant` may be NULL. */
void kn_settings_find_unknown_names(void (*tell)(const char *name, const char *meant));
/* Adds to the latest fault where the file sets the settings that it names. */
void kn_settings_locate_fault(void);

/* Gives it a value that goes before the environment's; or returns false, if that has the wrong
 * form. */
bool kn_setting_override(enum kn_setting setting, const char *text);

/* From now on the settings ignore changes to the environment. A thread of the library could not
 * read that safely while the program calls setenv(). */
void kn_settings_hold_environment(void);

const char *kn_setting_text(enum kn_setting setting);
/* The line of the file that gave the value, or 0. */
int kn_setting_line(enum kn_setting setting);
bool kn_setting_switch(enum kn_setting setting);
/* The same for a value, or NULL, from the environment of another process. */
bool kn_setting_switch_from(enum kn_setting setting, const char *text);
enum kn_auto_switch { KN_SWITCH_OFF, KN_SWITCH_ON, KN_SWITCH_AUTO };
enum kn_auto_switch kn_setting_auto_switch(enum kn_setting setting);
/* In nanoseconds. */
int64_t kn_setting_duration(enum kn_setting setting);
/* In bytes. It may be given as a switch: off is 0, and on leaves the size to the library. */
#define KN_SIZE_AUTOMATIC INT64_MAX
int64_t kn_setting_size(enum kn_setting setting);

bool kn_is_switch(const char *text);
/* Text such as 30, 2ms or 5min, in nanoseconds; -1 if it is no time. */
int64_t kn_parse_duration(const char *text);

/* An environment variable, or NULL if it is unset or empty. */
const char *kn_env(const char *name);
/* For the library, in place of `environ`. Never NULL. */
char **kn_environment(void);
