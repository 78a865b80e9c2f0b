/* A process's view of a file. */
#pragma once

#include "io/datarep.h"

struct kn_file_view {
    MPI_Offset displacement;
    /* As the user gave them, and the filetype as it lies in the file. All are retained. */
    struct kn_type *etype, *filetype, *stored_filetype;
    const struct kn_datarep *datarep;
    MPI_Count etype_bytes;
    /* Why MPI_File_set_view failed to replace it, allocated; or NULL. */
    char *fault;
    bool warned;
};

/* The view of a file that has just been opened. */
struct kn_file_view kn_file_view_of_bytes(void);
void kn_file_view_release(struct kn_file_view *view);

/* The stream of the bytes that the view shows, whose addresses are offsets in the file. */
struct kn_data kn_file_view_places(const struct kn_file_view *view);

/* After MPI_File_set_view has failed, the old view would put data where the program did not mean it
 * to go. The first notes the present fault; from then on the second fails. */
void kn_file_view_invalidate(struct kn_file_view *view);
int kn_file_view_check_usable(struct kn_file_view *view, const char *file_name);

/* Fails unless `bytes` from the etype at `offset` lie where a file can have data. */
int kn_file_view_check_range(const struct kn_file_view *view, MPI_Offset offset, size_t bytes);

/* Where in the file the etype at `offset` begins. */
int kn_file_view_byte_offset(const struct kn_file_view *view, MPI_Offset offset, MPI_Offset *byte);

/* The first etype that begins after the last byte of a file of that size. */
MPI_Offset kn_file_view_end_of_file(const struct kn_file_view *view, int64_t size);
