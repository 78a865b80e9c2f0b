#if defined(__x86_64__)
#define TABLE kn_kernels_avx2
#define TARGET __attribute__((target("avx2")))
#define WIDTH(type) 32
#include "op/vector_kernels.h"
#endif
