/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells ASan or Memcheck which bytes of a private allocator are off limits. */
#ifndef UTIL_POISON_H
#define UTIL_POISON_H

#include <stdbool.h>

#include "util/compiler.h"

#if defined(__SANITIZE_ADDRESS__)
#define POISON_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POISON_ASAN 1
#endif
#endif

#if defined(POISON_ASAN)
#include <sanitizer/asan_interface.h>
#elif defined(HAVE_VALGRIND_MEMCHECK_H)
#define POISON_MEMCHECK 1
#include <valgrind/memcheck.h>
#endif

/* Whether a checker listens. False under Valgrind's other tools. */
static inline bool poison_is_watched(void)
{
#if defined(POISON_ASAN)
	return true;
#elif defined(POISON_MEMCHECK)
	char byte = 0, validity;

	return VALGRIND_GET_VBITS(&byte, &validity, 1) == 1;
#else
	return false;
#endif
}

static ALWAYS_INLINE void poison_set(void *addr, size_t len)
{
#if defined(POISON_ASAN)
	__asan_poison_memory_region(addr, len);
#elif defined(POISON_MEMCHECK)
	(void) VALGRIND_MAKE_MEM_NOACCESS(addr, len);
#endif
}

static ALWAYS_INLINE void poison_clear(void *addr, size_t len)
{
#if defined(POISON_ASAN)
	__asan_unpoison_memory_region(addr, len);
#elif defined(POISON_MEMCHECK)
	(void) VALGRIND_MAKE_MEM_DEFINED(addr, len);
#endif
}

/* For bytes that another process writes. A whole address space is too much. */
static inline void poison_mark_written(void *addr, size_t len)
{
#if defined(POISON_MEMCHECK)
	if (len <= (size_t) 16 << 30)
		(void) VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(addr, len);
#endif
}

#endif
