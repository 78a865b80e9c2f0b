/* Asking a batch system's commands. */
#pragma once

#include "common/words.h"

/* The lines that a shell command prints, but for empty ones. Its errors are dropped. */
struct kn_words kn_command_output(const char *command);
