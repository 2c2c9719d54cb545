/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions that this library stands in front of. They are usually libc's,
 * but may be a sanitizer's or another allocator's.
 *
 * The MPIs and UCX patch libc's mmap, madvise and their kin, to learn when a
 * page that they registered with a network card goes away. So whatever takes
 * pages from the program goes through this table, and with no lock held, since
 * their hooks may allocate. All else is a bare system call, which runs no hook
 * and is no cancellation point.
 */
#ifndef PRELOAD_NEXT_H
#define PRELOAD_NEXT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "util/compiler.h"

#define EXPORT __attribute__((visibility("default")))

struct next {
	void *(*malloc)(size_t size);
	void (*free)(void *buf);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *buf, size_t size);
	void *(*memalign)(size_t align, size_t size);
	void *(*aligned_alloc)(size_t align, size_t size);
	int (*posix_memalign)(void **buf, size_t align, size_t size);
	void *(*valloc)(size_t size);
	size_t (*malloc_usable_size)(void *buf);
	int (*malloc_trim)(size_t pad);
	void *(*mmap)(void *addr, size_t len, int protection, int flags, int fd,
		      off_t offset);
	int (*munmap)(void *addr, size_t len);
	void *(*mremap)(void *addr, size_t len, size_t new_len, int flags, ...);
	int (*mprotect)(void *addr, size_t len, int protection);
	int (*madvise)(void *addr, size_t len, int advice);
	int (*pthread_attr_setstack)(pthread_attr_t *attr, void *stack,
				     size_t size);
	int (*register_atfork)(void (*prepare)(void), void (*parent)(void),
			       void (*child)(void), void *library);
};

extern __attribute__((visibility("hidden")))
const struct next *_Atomic next_table;

const struct next *next_find(void);

/* Works from the first call, which may come before any constructor. */
static inline const struct next *next(void)
{
	/* Acquire, from next_find(). */
	const struct next *table =
		atomic_load_explicit(&next_table, memory_order_acquire);

	return likely(table) ? table : next_find();
}

/* Writes a line to stderr without stdio, which allocates. */
void print_error(const char *text);

#endif
