/* Recognising programs that flush their lines only to a terminal: see runtime/line_buffering.h. */
#pragma once

#include "control/process.h"

bool kn_runs_flang_program(const struct kn_process *process);
