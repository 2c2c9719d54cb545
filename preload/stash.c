/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Threads take rows in turn, and share them once there are more threads than
 * rows. So nothing needs doing when a thread ends. A slot holds a buffer's
 * address plus its number of pages, which fits below the page size.
 */
#include "stash.h"

#include <stdalign.h>

#include "segments.h"
#include "util/compiler.h"

#define ROWS 64
#define SLOTS 4

static struct row {
	alignas(CACHE_LINE) _Atomic uintptr_t slots[SLOTS];
} rows[ROWS];

static _Atomic uintptr_t *slot_for(size_t pages)
{
	/* Any other model of thread-local storage may call malloc. */
	static __thread struct row *row
		__attribute__((tls_model("initial-exec")));
	static atomic_uint turn;

	if (unlikely(!row))
		/* Relaxed: any row will do. */
		row = &rows[atomic_fetch_add_explicit(&turn, 1,
						      memory_order_relaxed) %
			    ROWS];
	/* The remainder by a prime spreads powers of two. */
	return &row->slots[pages % 13 % SLOTS];
}

/* Acquires from and releases to the other accesses: the buffer changes hands.
 */
static void *exchange(_Atomic uintptr_t *slot, uintptr_t value)
{
	value = atomic_exchange_explicit(slot, value, memory_order_acq_rel);
	return (void *) (value & -page_size());
}

void *stash_put(void *buf, size_t pages)
{
	return exchange(slot_for(pages), (uintptr_t) buf + pages);
}

void *stash_take(size_t pages)
{
	_Atomic uintptr_t *slot = slot_for(pages);
	/* Relaxed, and then acquire, from exchange(). */
	uintptr_t value = atomic_load_explicit(slot, memory_order_relaxed);

	if ((value & (page_size() - 1)) != pages ||
	    !atomic_compare_exchange_strong_explicit(slot, &value, 0,
						     memory_order_acquire,
						     memory_order_relaxed))
		return NULL;
	return (void *) (value - pages);
}

void stash_empty(void (*release)(void *buf))
{
	for (size_t i = 0; i < (size_t) ROWS * SLOTS; i++) {
		void *buf = exchange(&rows[i / SLOTS].slots[i % SLOTS], 0);

		if (buf)
			release(buf);
	}
}
