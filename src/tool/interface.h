/* What the parts of the tool information interface share. Its functions return MPI_T_ERR_ codes,
 * which have no description, and take NULL for any result that is not wanted. */
#pragma once

#include "base/error.h"

/* Fails unless MPI_T_init_thread has been called more often than MPI_T_finalize. */
int kn_tool_check(void);
/* The same, and that `index` is below `count`. */
int kn_tool_check_index(int index, int count);

/* Checks, and gives `value` as a result that must be wanted. */
int kn_tool_answer(int value, int *result);

#define KN_GIVE(result, value) ((result) ? (void)(*(result) = (value)) : (void)0)

/* What a handle stands for, at the start of an allocation. */
struct kn_tool_handle {
    /* What the user has for it: a number that is never used again, unlike an address. */
    void *exported;
    enum kn_tool_kind { KN_TOOL_CVAR, KN_TOOL_SESSION, KN_TOOL_PVAR, KN_TOOL_REGISTRATION } kind;
    /* Optional. Called in place of free(), once the handle is no longer valid. */
    void (*destroy)(struct kn_tool_handle *handle);
};

/* Zeroed, apart from its start. The last MPI_T_finalize frees those that are left. */
void *kn_tool_handle_new(enum kn_tool_kind kind, size_t bytes);
void kn_tool_handle_free(void *handle);
/* Checks, and that the user's handle is a live one of that kind. `found` may be NULL, or else
 * points to a pointer of any type. */
int kn_tool_find_handle(const void *exported, enum kn_tool_kind kind, void *found);

enum kn_category { KN_CATEGORY_SETTINGS, KN_CATEGORY_TRAFFIC, KN_CATEGORY_QUEUES, KN_CATEGORIES };

/* The category of the variable or event with that index; -1 past the last. */
int kn_cvar_category(int index);
int kn_pvar_category(int index);
int kn_event_category(int index);
