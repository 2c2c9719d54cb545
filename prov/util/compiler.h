/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UTIL_COMPILER_H
#define UTIL_COMPILER_H

#include <stddef.h>

#define CACHE_LINE 64

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The structure of the given type whose member is at ptr. */
#define owner_of(ptr, type, member) \
	((type *) (void *) ((char *) (ptr) -offsetof(type, member)))

static inline size_t align_up(size_t value, size_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Tells threads apart. gcc has the builtin on x86 only from version 11. */
static inline void *thread_pointer(void)
{
#if defined(__x86_64__)
	void *pointer;

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
#else
	return __builtin_thread_pointer();
#endif
}

/* Asks for a line in the state that a store needs. */
static inline void prefetch_for_write(const void *at)
{
#if defined(__x86_64__)
	/* The builtin would fetch for reading without -mprfchw. */
	__asm__("prefetchw %0" : : "m"(*(const char *) at));
#else
	__builtin_prefetch(at, 1);
#endif
}

/* Orders earlier stores before later loads, which nothing weaker does. */
static inline void full_fence(void)
{
#if defined(__SANITIZE_THREAD__)
	__sync_synchronize(); /* gcc refuses the other form under TSan */
#else
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/*
 * The first keeps earlier loads before later accesses, and the second keeps
 * earlier accesses before later stores. On x86 they only restrain the compiler,
 * which is all that gcc allows of them under TSan.
 */
#if defined(__SANITIZE_THREAD__)
#define acquire_fence() __atomic_signal_fence(__ATOMIC_ACQUIRE)
#define release_fence() __atomic_signal_fence(__ATOMIC_RELEASE)
#else
#define acquire_fence() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define release_fence() __atomic_thread_fence(__ATOMIC_RELEASE)
#endif

#endif
