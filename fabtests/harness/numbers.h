/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_NUMBERS_H
#define FT_NUMBERS_H

/* The datatypes of atomics, for models that compute in the widest of them. */
#include <complex.h>
#include <math.h>
#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <string.h>

typedef long double complex ft_number;

#define FT_EACH_TYPE(X)                      \
	X(FI_INT8, int8_t)                   \
	X(FI_UINT8, uint8_t)                 \
	X(FI_INT16, int16_t)                 \
	X(FI_UINT16, uint16_t)               \
	X(FI_INT32, int32_t)                 \
	X(FI_UINT32, uint32_t)               \
	X(FI_INT64, int64_t)                 \
	X(FI_UINT64, uint64_t)               \
	X(FI_FLOAT, float)                   \
	X(FI_DOUBLE, double)                 \
	X(FI_FLOAT_COMPLEX, float complex)   \
	X(FI_DOUBLE_COMPLEX, double complex) \
	X(FI_LONG_DOUBLE, long double)       \
	X(FI_LONG_DOUBLE_COMPLEX, ft_number) \
	X(FI_INT128, __int128_t)             \
	X(FI_UINT128, __uint128_t)

#define FT_STORE_(id, type)   \
	if (datatype == (id)) \
		memcpy(at, &(type){(type) value}, sizeof(type));

#define FT_LOAD_(id, type)    \
	if (datatype == (id)) \
		return *(type *) memcpy(&(type){0}, at, sizeof(type));

static inline void ft_store(unsigned datatype, void *at, ft_number value)
{
	FT_EACH_TYPE(FT_STORE_)
}

static inline ft_number ft_load(unsigned datatype, const void *at)
{
	FT_EACH_TYPE(FT_LOAD_)
	return NAN;
}

static inline bool ft_is_integer(unsigned type)
{
	return type <= FI_UINT64 || type == FI_INT128 || type == FI_UINT128;
}

static inline bool ft_is_complex(unsigned type)
{
	return type == FI_FLOAT_COMPLEX || type == FI_DOUBLE_COMPLEX ||
	       type == FI_LONG_DOUBLE_COMPLEX;
}

#endif
