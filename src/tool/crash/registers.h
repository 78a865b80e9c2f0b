/* The registers of a thread that a signal has interrupted. */
#pragma once

#include <ucontext.h>

#include "base/compiler.h"

#if defined(__x86_64__)
#define KN_PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define KN_SP(context) ((context)->uc_mcontext.gregs[REG_RSP])
#define KN_INTEGER_REGISTERS(context) ((context)->uc_mcontext.gregs)
#elif defined(__aarch64__)
#define KN_PC(context) ((context)->uc_mcontext.pc)
#define KN_SP(context) ((context)->uc_mcontext.sp)
#define KN_INTEGER_REGISTERS(context) ((context)->uc_mcontext.regs)
#else
/* A report then says less. */
#define KN_PC(context) ((uintptr_t){0})
#define KN_SP(context) ((uintptr_t){0})
#define KN_INTEGER_REGISTERS(context) ((uintptr_t[]){0})
#endif

/* Turns the state just after a call into the state within the calling instruction. */
KN_INLINE void kn_undo_call(ucontext_t *context)
{
#if defined(__x86_64__)
    KN_PC(context) = *(const greg_t *)KN_SP(context) - 1;
    KN_SP(context) += sizeof(greg_t);
#elif defined(__aarch64__)
    KN_PC(context) = context->uc_mcontext.regs[30] - 1;
#endif
}
