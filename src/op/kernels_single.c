#define TABLE kn_kernels_single
#define TARGET
#define WIDTH(type) sizeof(type)
#include "op/vector_kernels.h"

float kn_load_F16(const char *from)
{
    uint16_t number;
    memcpy(&number, from, sizeof number);
    return widen_F16((lanes){(uint32_t)number << 16})[0];
}

void kn_store_F16(char *to, float number)
{
    const uint16_t narrowed = (uint16_t)(narrow_F16((floats){number})[0] >> 16);
    memcpy(to, &narrowed, sizeof narrowed);
}
