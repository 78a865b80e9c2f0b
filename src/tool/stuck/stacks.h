/* This rank's stacks, as lines of the report. */
#pragma once

#include "tool/stuck/lines.h"

struct kn_stack_survey;

/* With all locks. Adds the stacks of the threads that wait in MPI and have noted theirs, and starts
 * a thread that takes those of the others. Returns NULL if there are no others. */
struct kn_stack_survey *kn_stack_survey_start(struct kn_lines *lines);

/* The monitor is woken when this becomes true. */
bool kn_stack_survey_is_done(const struct kn_stack_survey *survey);

/* Adds its lines, or if it is not done an unknown stack. */
void kn_stack_survey_end(struct kn_stack_survey *survey, struct kn_lines *lines);
