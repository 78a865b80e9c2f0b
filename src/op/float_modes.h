/* The thread's floating-point modes that change the bits of a result: rounding, precision, and
 * flushing of subnormal numbers to zero. Traps and exception flags are left as they are. The
 * functions of <fenv.h> would need libm, and do not reach the flushing modes. */
#pragma once

#include <fpu_control.h>

#include "base/compiler.h"

#if defined(__x86_64__)
/* MXCSR in the low half, and the x87 control word, for long double, in the high half. */
enum { KN_SSE_MODES = 0xe040, KN_X87_MODES = 0x0f00 };

KN_INLINE uint32_t kn_float_modes(void)
{
    fpu_control_t x87;
    _FPU_GETCW(x87);
    return (uint32_t)(x87 & KN_X87_MODES) << 16 | (__builtin_ia32_stmxcsr() & KN_SSE_MODES);
}

KN_INLINE void kn_set_float_modes(uint32_t modes)
{
    fpu_control_t x87;
    _FPU_GETCW(x87);
    x87 = (fpu_control_t)((x87 & ~(unsigned)KN_X87_MODES) | modes >> 16);
    _FPU_SETCW(x87);
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~(unsigned)KN_SSE_MODES) |
                           (modes & KN_SSE_MODES));
}
#else
#if defined(__aarch64__)
/* In FPCR: AHP, DN, FZ, RMode, FZ16, and FIZ, AH and NEP. */
#define KN_FPU_MODES 0x07c80007U
#else
#define KN_FPU_MODES (~0U)
#endif

KN_INLINE uint32_t kn_float_modes(void)
{
    fpu_control_t word;
    _FPU_GETCW(word);
    return word & KN_FPU_MODES;
}

KN_INLINE void kn_set_float_modes(uint32_t modes)
{
    fpu_control_t word;
    _FPU_GETCW(word);
    word = (word & ~KN_FPU_MODES) | modes;
    _FPU_SETCW(word);
}
#endif
