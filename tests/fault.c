/* SPDX-License-Identifier: BSD-2-Clause */
/* The linker's --wrap sends the allocations of smr and of its tests here. */
#include "fault.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/hash.h"

/* All relaxed: they publish nothing. */
static atomic_size_t tried, first_failure, failure_count;

uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return hash_mix(*state += 0x9e3779b97f4a7c15) % limit;
}

size_t fault_allocation_count(void)
{
	return atomic_load_explicit(&tried, memory_order_relaxed);
}

void fault_fail_allocations(size_t skip, size_t count)
{
	atomic_store_explicit(&first_failure, fault_allocation_count() + skip,
			      memory_order_relaxed);
	atomic_store_explicit(&failure_count, count, memory_order_relaxed);
}

static bool allocation_fails(void)
{
	size_t now = atomic_fetch_add_explicit(&tried, 1, memory_order_relaxed);
	size_t first =
		atomic_load_explicit(&first_failure, memory_order_relaxed);
	size_t count =
		atomic_load_explicit(&failure_count, memory_order_relaxed);

	if (now < first || now - first >= count)
		return false;
	errno = ENOMEM;
	return true;
}

#define WRAP(name, parameters, arguments)                                   \
	void *__real_##name parameters;                                     \
	void *__wrap_##name parameters;                                     \
	void *__wrap_##name parameters                                      \
	{                                                                   \
		return allocation_fails() ? NULL : __real_##name arguments; \
	}

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(aligned_alloc, (size_t align, size_t size), (align, size))
