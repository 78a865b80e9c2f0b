#if defined(__x86_64__)
#include <immintrin.h>

#define TABLE kn_kernels_avx512
#define TARGET __attribute__((target("avx512bw,avx512dq")))
#define WIDTH(type) 64
#define LOAD_F16(from) _mm512_cvtph_ps(_mm256_loadu_si256(from))
#define STORE_F16(to, x) _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_CUR_DIRECTION))
#include "op/vector_kernels.h"
#endif
