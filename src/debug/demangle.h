#pragma once

#include "base/compiler.h"

/* A C++ function's name, or a Fortran procedure's as "module::procedure". If the symbol is neither,
 * returns false and leaves `name` alone. */
bool kn_demangle(const char *symbol, char *name, size_t size);
