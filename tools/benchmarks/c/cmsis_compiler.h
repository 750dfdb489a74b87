/* What CMSIS-DSP needs of CMSIS-Core, which its source package leaves out, in terms of gcc's own intrinsics. */
#pragma once
#include <arm_acle.h>
#include <stdint.h>

#define __STATIC_INLINE static inline
#define __STATIC_FORCEINLINE __attribute__((always_inline)) static inline
#define __WEAK __attribute__((weak))
#define __ALIGNED(bytes) __attribute__((aligned(bytes)))
#define __ASM __asm
#define __CLZ __builtin_clz
#define __ROR(word, by) ((uint32_t)(word) >> (by) | (uint32_t)(word) << (32 - (by)))

#ifdef __ARM_FEATURE_DSP
#define __SSAT __ssat
#define __USAT __usat
#define __SMLAD __smlad
#define __SMLALD __smlald
#define __SMUAD __smuad
#define __SXTB16 __sxtb16
#define __QADD __qadd
#define __QSUB __qsub
#define __QADD16 __qadd16
#define __PKHBT(low, high, by) (((uint32_t)(low) & 0xFFFF) | ((uint32_t)(high) << (by) & 0xFFFF0000))
#else
__STATIC_FORCEINLINE int32_t __SSAT(int32_t value, uint32_t bits) {
    const int32_t most = (int32_t)((1u << (bits - 1)) - 1);
    return value > most ? most : value < ~most ? ~most : value;
}
#endif
