/* Error classes, codes and strings. */
#pragma once

#include "base/compiler.h"

/* Turns an error class into a code of that class, for which MPI_Error_string gives the MPI
 * function that is running and the latest kn_fail() text. MPI_ERR_IN_STATUS, a user's class and
 * whatever is already a code stay as they are. */
int kn_error_capture(int class_or_code);

/* Whether the number lies among those that kn_error_capture() makes. */
bool kn_error_is_captured(int code);

/* Returns a code for the same error that names the function that is running now. A request fails
 * during whichever call moves its packets, but the user hears of it from the one that ends it. */
KN_COLD int kn_error_claim(int code);

/* Returns `class`, which the user gets in place of the code. MPI_Error_string of that class then
 * also describes this code, until the thread strips another. */
int kn_error_strip(int code, int class);

/* Strips a code of fault tolerance, which programs compare with its class. Others stay. */
KN_COLD int kn_error_for_user(int code);

/* -1 for a number that is no error code. */
int kn_error_class_of(int code);

/* The name of a predefined class, such as "MPI_ERR_RANK"; else NULL. */
const char *kn_error_class_name(int class);

/* The value of the attribute MPI_LASTUSEDCODE. */
extern int kn_last_used_code;
