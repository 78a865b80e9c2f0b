/* Reading the memory of another rank of the node with one copy, and nothing from that rank. Memory
 * that lies in the node's file is read in place. The kernel reads any other, by cross-memory attach
 * (CMA), unless ptrace is restricted, as in many containers. */
#pragma once

#include <sys/uio.h>

#include "base/ranges.h"
#include "datatype/data.h"

/* A location is an address; or with this bit, an offset in the node's file. The next two bits are
 * left for callers. */
#define KN_IN_NODE_FILE (UINT64_C(1) << 63)

/* Lets the others read this process, unless KOINE_SINGLE_COPY is off. */
void kn_single_copy_allow(void);

/* Memory of the program that is a region of the node's file. */
struct kn_shared_range {
    struct kn_range range;
    uint64_t name;
};

/* With endpoint 0's lock. */
void kn_shared_range_add(struct kn_shared_range *shared);
void kn_shared_range_remove(struct kn_shared_range *shared);
struct kn_shared_range *kn_shared_range_at(const void *address);

/* The rest needs no lock. The location of data, or 0 if it has gaps. */
uint64_t kn_location_of(const struct kn_data *data);

/* Whether reads of that rank's location can be expected to work. */
bool kn_can_read(int local_rank, uint64_t location);

/* Copies that piece of the stream, which begins at `location`. It may fail, having copied part. */
bool kn_read_location(int local_rank, uint64_t location, const struct kn_data *to, size_t offset,
                      size_t bytes);

enum { KN_MOST_RUNS = 256 };

/* Runs of addresses, and the sum of their lengths. */
struct kn_runs {
    int count;
    size_t bytes;
    struct iovec runs[KN_MOST_RUNS];
};

/* The same for runs that have as many bytes here as there. */
bool kn_read_runs(int local_rank, const struct kn_runs *from, const struct kn_runs *to);
