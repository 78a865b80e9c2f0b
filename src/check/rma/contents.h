/* Finding a rank's stores from what its part of a window holds. */
#pragma once

#include "check/rma/message.h"

/* Of a piece of the stream, which goes to `place` in a window. The sums of two pieces add up to
 * that of both. */
uint64_t kn_contents_sum(const struct kn_data *data, size_t offset, size_t bytes, uintptr_t place);

/* The rest is for a call that synchronises, while no operation of an active epoch is under way. */

/* Each put must have left what it wrote. `closing` is the call that ended the epoch. */
void kn_contents_check_puts(const struct kn_checked_win *checked, const struct kn_heard *heard,
                            struct kn_side closing);

/* Copies the part, for the next call that may assert MPI_MODE_NOSTORE. */
void kn_contents_remember(struct kn_checked_win *checked, struct kn_side side);
void kn_contents_forget(struct kn_checked_win *checked);

/* If the call asserts that, suspects a store where the part has changed and was not accessed. */
void kn_contents_check_no_store(struct kn_checked_win *checked, const struct kn_opening *call,
                                const struct kn_accesses *accesses);

/* Reports that store, once all origins have said whether they may have made the change. */
void kn_contents_settle(struct kn_checked_win *checked, const struct kn_heard *heard);
