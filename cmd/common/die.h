/* How a command reports a fatal error: one line on standard error, after the command's name. */
#pragma once

__attribute__((format(printf, 1, 2))) _Noreturn void kn_die(const char *format, ...);

/* Dies with the text of errno unless `result`, which a system call returned, is zero or more. */
int kn_must(int result, const char *action);
