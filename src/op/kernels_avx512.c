#if defined(__x86_64__)
#define TABLE kn_kernels_avx512
#define TARGET __attribute__((target("avx512bw,avx512dq")))
#define WIDTH(type) 64
#include "op/vector_kernels.h"
#endif
