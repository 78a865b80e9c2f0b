#define TABLE kn_kernels_single
#define TARGET
#define WIDTH(type) sizeof(type)
#include "op/vector_kernels.h"
