/* The stacks of a job's threads, merged into one tree of calls with the ranks at each. */
#pragma once

#include "tool/stuck/lines.h"

/* Each takes the lines of stacks, and passes over the others. */
void kn_stack_tree_print(const struct kn_lines *lines);
void kn_stack_tree_print_json(const struct kn_lines *lines);
