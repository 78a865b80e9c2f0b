/* What the Fortran library is made of. It lies above the C library of the same ABI. */
#pragma once

#include <mpi-ext.h>
#include <stdlib.h>

#include "abi/dialect.h"
#include "entry_api.h"
#include "object/arguments.h"

/* It uses the types above. */
#include "fortran_api.h"

/* A default INTEGER or LOGICAL. */
#ifdef KOINE_WIDE_INTEGERS
typedef int64_t kn_integer;
#else
typedef int kn_integer;
#endif

/* One for a user's subroutine, which may take it to have either size. An int is read back. */
typedef int64_t kn_any_integer;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer starts with its low half");

/* As in the generated wrappers. */
#if KN_OPENMPI
#define KN_CALL(name) PMPI_##name
#else
#define KN_CALL(name) MPI_##name
#endif

#define KN_F2C(type, handle, kind) ((type)kn_handle_from_int(handle, kind))
#define KN_C2F(handle) kn_handle_to_int((uintptr_t)(handle))
#define KN_F_COMM(handle) KN_F2C(KN_Comm, handle, KN_COMM)
#define KN_F_TYPE(handle) KN_F2C(KN_Datatype, handle, KN_TYPE)
#define KN_F_INFO(handle) KN_F2C(KN_Info, handle, KN_INFO)

/* Ends the job with a message. */
KN_COLD KN_PRINTF(1) _Noreturn void kn_f_fatal(const char *format, ...);
void *kn_f_allocate(size_t bytes);

/* A handle that stays the same may be a constant, in memory that cannot be written. */
KN_INLINE void kn_f_update(int *handle, int value)
{
    if (*handle != value)
        *handle = value;
}

/* An array of handles in C's form. */
struct kn_f_handles {
    kn_handle_bits *items;
    MPI_Count length;
    kn_handle_bits few[32];
};

void kn_f_handles_open(struct kn_f_handles *array, int *handles, MPI_Count length,
                       enum kn_kind kind);
/* Writes those that changed back to `handles`, unless that is NULL. */
void kn_f_handles_close(struct kn_f_handles *array, int *handles, enum kn_kind kind);

/* How many datatypes go with a buffer of an all-to-all, and of one among neighbours. */
int kn_f_peers(int comm, void *buffer);
int kn_f_degree(int comm, bool outgoing);
/* The arrays of a spawning call have no elements on the other ranks. */
bool kn_f_is_root(int comm, int root);

/* An allocated C string, without the blanks at the end, and if `trimmed` without those before. */
char *kn_f_string(const char *text, size_t length, bool trimmed);
/* Pads with blanks. */
void kn_f_fill(char *to, size_t length, const char *text);
