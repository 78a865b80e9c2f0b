#if defined(__x86_64__)
#include <immintrin.h>

#define TABLE kn_kernels_avx2
#define TARGET __attribute__((target("avx2,f16c")))
#define WIDTH(type) 32
#define LOAD_F16(from) _mm256_cvtph_ps(_mm_loadu_si128(from))
#define STORE_F16(to, x) _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_CUR_DIRECTION))
#include "op/vector_kernels.h"
#endif
