/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A kernel is two ways to move one cache line, ordinary and non-temporal. The
 * loops around them are shared, and are compiled once per instruction set.
 */
#include "mem/copy.h"

#include <stdatomic.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef void line_fn(char *dst, const char *src);

static ALWAYS_INLINE void cached_loop(char *dst, const char *src, size_t len,
				      line_fn *move)
{
	size_t at = CACHE_LINE - (uintptr_t) dst % CACHE_LINE, last;

	if (len <= CACHE_LINE) {
		copy_small(dst, src, len);
		return;
	}
	/* The ends overlap the aligned lines between them. */
	move(dst, src);
	for (last = len - CACHE_LINE; at < last; at += CACHE_LINE) {
		move(dst + at, src + at);
		/* Keeps the compiler from turning the loop into memcpy. */
		__asm__ volatile("" ::: "memory");
	}
	move(dst + last, src + last);
}

/* Orders non-temporal stores before the caller's next store. */
static ALWAYS_INLINE void streaming_fence(void)
{
#if defined(__x86_64__)
	_mm_sfence();
#else
	/* Pairs with the acquire by which a reader learns of the data. */
	atomic_thread_fence(memory_order_release);
#endif
}

/* Streams whole lines only: a partial one would cost a read of memory. */
static ALWAYS_INLINE void streaming_loop(char *dst, const char *src, size_t len,
					 line_fn *stream)
{
	size_t at = -(uintptr_t) dst % CACHE_LINE;

	if (len <= CACHE_LINE) {
		copy_small(dst, src, len);
		return;
	}
	copy_small(dst, src, at);
	for (; len - at >= CACHE_LINE; at += CACHE_LINE)
		stream(dst + at, src + at);
	copy_small(dst + at, src + at, len - at);
	streaming_fence();
}

/* Defines a line_fn that passes each vector of the line to store. */
#define DEFINE_LINE(name, target, vector, store)                             \
	target static ALWAYS_INLINE void name(char *dst, const char *src)    \
	{                                                                    \
		_Pragma("GCC unroll 8") for (size_t at = 0; at < CACHE_LINE; \
					     at += sizeof(vector))           \
		{                                                            \
			vector value;                                        \
                                                                             \
			__builtin_memcpy(&value, src + at, sizeof(value));   \
			store((void *) (dst + at), value);                   \
		}                                                            \
	}

#define STORE_PLAIN(dst, value) __builtin_memcpy(dst, &(value), sizeof(value))

#define DEFINE_KERNEL(isa, target, vector, store_streaming)            \
	DEFINE_LINE(isa##_move, target, vector, STORE_PLAIN)           \
	DEFINE_LINE(isa##_stream, target, vector, store_streaming)     \
	target static void isa##_cached(void *dst, const void *src,    \
					size_t len)                    \
	{                                                              \
		cached_loop(dst, src, len, isa##_move);                \
	}                                                              \
	target static void isa##_streaming(void *dst, const void *src, \
					   size_t len)                 \
	{                                                              \
		streaming_loop(dst, src, len, isa##_stream);           \
	}

#define BASELINE
#define NEEDS(feature) __attribute__((target(feature)))

DEFINE_KERNEL(portable, BASELINE, uint64_t, STORE_PLAIN)

#if defined(__x86_64__)
DEFINE_KERNEL(sse2, BASELINE, __m128i, _mm_stream_si128)
DEFINE_KERNEL(avx2, NEEDS("avx2"), __m256i, _mm256_stream_si256)
DEFINE_KERNEL(avx512, NEEDS("avx512f"), __m512i, _mm512_stream_si512)
#elif defined(__aarch64__)
static ALWAYS_INLINE void neon_store_pair(uint8x16x2_t *dst, uint8x16x2_t pair)
{
	__asm__("stnp %q1, %q2, %0"
		: "=Q"(*dst)
		: "w"(pair.val[0]), "w"(pair.val[1]));
}

DEFINE_KERNEL(neon, BASELINE, uint8x16x2_t, neon_store_pair)
#endif

/* A CPU that runs one of these runs all that follow it. */
static const struct copy_kernel kernels[] = {
#if defined(__x86_64__)
	{"avx512", avx512_cached, avx512_streaming},
	{"avx2", avx2_cached, avx2_streaming},
	{"sse2", sse2_cached, sse2_streaming},
#elif defined(__aarch64__)
	{"neon", neon_cached, neon_streaming},
#endif
	{"portable", portable_cached, portable_streaming},
};

static const struct copy_kernel *best = kernels;

#if defined(__x86_64__)
__attribute__((constructor)) static void kernel_choose(void)
{
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("avx2"))
		best = &kernels[2];
	else if (!__builtin_cpu_supports("avx512f"))
		best = &kernels[1];
}
#endif

const struct copy_kernel *copy_kernels(size_t *count)
{
	*count = ARRAY_SIZE(kernels) - (size_t) (best - kernels);
	return best;
}

void copy_cached(void *dst, const void *src, size_t len)
{
	best->cached(dst, src, len);
}

void copy_streaming(void *dst, const void *src, size_t len)
{
	best->streaming(dst, src, len);
}
