/* A site is a place in the program, as text that any process of the job can resolve:
 * "/path/of/object+0x1234", or for a script "file:line in function". Sites are interned and never
 * freed, so equal sites are equal pointers. All of this is thread-safe, and none of the functions
 * that make a site loads elfutils or returns NULL. */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

enum { KN_SITE_BYTES = 512 }; /* the longest, with its terminator */

/* Where the program called MPI, given an entry point's return address, or NULL to unwind. Steps
 * over the Fortran and C++ bindings, PMPI tools and mpi4py. A known address of the program's
 * takes one lookup. */
const char *kn_site_here(void *return_address);

/* Of one frame of a stack (debug/stack.h), with nothing stepped over. */
const char *kn_site_of_frame(void *return_address);
/* Whether that frame is Koine's, a binding's or a PMPI tool's. */
bool kn_frame_is_mpi(void *return_address);
/* Writes that frame's site without interning it, and so allocates nothing. */
void kn_site_write(void *return_address, char site[KN_SITE_BYTES]);

bool kn_site_is_in_libc(const char *site);

const char *kn_site_of_script(const char *file, int line, const char *function);
void kn_site_write_script(const char *file, int line, const char *function,
                          char site[KN_SITE_BYTES]);
const char *kn_site_intern(const char *text);

struct kn_source {
    char function[256];       /* or else the symbol, or "object+0xoffset" */
    char file[KN_SITE_BYTES]; /* empty if the line is unknown */
    int line;                 /* 0 if unknown */
};

/* The site's frames: the calls that are inlined there, innermost first, and then the function that
 * holds them. Returns how many, at least 1. */
int kn_site_frames(const char *site, struct kn_source *frames, int most);

/* "function at file:line", with a question mark for each control character. */
void kn_source_print(FILE *out, const struct kn_source *source);

/* What is known of it without elfutils, and with nothing allocated. */
void kn_site_symbol(const char *site, struct kn_source *source);

/* The innermost frame that is not an inline function of MPI's C++ bindings. */
void kn_site_resolve(const char *site, struct kn_source *source);
