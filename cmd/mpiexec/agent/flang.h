/* Recognising programs that flush their lines only to a terminal: see runtime/line_buffering.h. */
#pragma once

#include "control/process.h"

/* `path` is the PATH of the process, or NULL. */
bool kn_runs_flang_program(const struct kn_process *process, const char *path);
