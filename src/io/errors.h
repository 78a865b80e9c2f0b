#pragma once

#include "object/object.h"

struct kn_file;

/* The object that has the file's error handler; for NULL, that of MPI_FILE_NULL. Every call
 * that fails on a file asks for it. */
struct kn_object *kn_file_or_null(struct kn_file *file);
