/* Vectors that every 64-bit processor has. */
#define TABLE kn_kernels_portable
#define TARGET
#define WIDTH(type) 16
#include "op/vector_kernels.h"
