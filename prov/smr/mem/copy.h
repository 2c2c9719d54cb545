/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies of any length and alignment, between ranges that do not overlap. */
#ifndef SMR_MEM_COPY_H
#define SMR_MEM_COPY_H

#include "util/compiler.h"
#include <stdint.h>

#define COPY_SMALL_MAX 64

typedef void copy_fn(void *dst, const void *src, size_t len);

/*
 * Ordinary vector stores. Unlike memcpy it never uses rep movsb, which is slow
 * on lines that another core holds.
 */
void copy_cached(void *dst, const void *src, size_t len);

/* Non-temporal stores, fenced so that a later release store publishes them. */
void copy_streaming(void *dst, const void *src, size_t len);

/*
 * Copies into and out of a buffer that another core uses too. Whether vector
 * moves or x86's rep movsb do that faster depends on the processor, so each
 * thread times a few of its long copies, and keeps to the faster way.
 */
void copy_to_shared(void *dst, const void *src, size_t len);
void copy_from_shared(void *dst, const void *src, size_t len);

struct copy_kernel {
	const char *name;
	copy_fn *cached;
	copy_fn *streaming;
};

/* The kernels that this CPU can run, the one in use first. */
const struct copy_kernel *copy_kernels(size_t *count);

/* Covers len, from width to twice that, with two moves that may overlap. */
static ALWAYS_INLINE void copy_ends(char *dst, const char *src, size_t len,
				    size_t width)
{
	__builtin_memcpy(dst, src, width);
	__builtin_memcpy(dst + len - width, src + len - width, width);
}

/* Up to COPY_SMALL_MAX bytes, with no call. NULL is allowed if len is 0. */
static ALWAYS_INLINE void copy_small(void *dst, const void *src, size_t len)
{
	/* Keeps gcc from warning of small objects in branches never taken. */
	__asm__("" : "+r"(dst), "+r"(src));

	if (likely(len - 8 <= 8))
		copy_ends(dst, src, len, 8);
	else if (len > 32)
		copy_ends(dst, src, len, 32);
	else if (len > 16)
		copy_ends(dst, src, len, 16);
	else if (len >= 4)
		copy_ends(dst, src, len, 4);
	else if (len >= 2)
		copy_ends(dst, src, len, 2);
	else if (len)
		*(char *) dst = *(const char *) src;
}

/*
 * Stores a word exactly once: the target may be polling it, and may overwrite
 * it as soon as it arrives.
 */
static inline void copy_word_once(void *to, const void *from, size_t len)
{
	if (likely(len == sizeof(uint64_t)))
		__builtin_memcpy(to, from, sizeof(uint64_t));
	else if (len == sizeof(uint32_t))
		__builtin_memcpy(to, from, sizeof(uint32_t));
	else
		copy_cached(to, from, len);
}

#endif
