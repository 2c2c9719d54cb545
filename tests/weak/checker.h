/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs real code under a model of C11's memory orders, in which a load may give
 * any value that its order does not rule out, as on ARM. Code that is included
 * after this file has its atomics and fences replaced by the calls below.
 *
 * A scenario is two threads. The checker tries every choice of loaded values,
 * in every interleaving with up to three preemptions. Plain data goes through
 * weak_read() and weak_write(), which fail on a data race.
 *
 * The model leaves out stores that overtake earlier loads, except as such
 * races.
 */
#ifndef WEAK_CHECKER_H
#define WEAK_CHECKER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/compiler.h"

struct weak_scenario {
	void (*prepare)(void); /* with ordinary atomics, before each run */
	void (*threads[2])(void);
	void (*judge)(void); /* after both have ended; may be NULL */
};

struct weak_result {
	unsigned long runs;
	const char *fault; /* NULL if the scenario holds */
};

/* With a function's name, all its orders and fences count as relaxed. */
struct weak_result weak_check(const struct weak_scenario *scenario,
			      const char *weakened);

#define weak_assert(condition) ((condition) ? (void) 0 : weak_fail(#condition))
void weak_fail(const char *fault);

uint64_t weak_read(const uint64_t *word);
void weak_write(uint64_t *word, uint64_t value);

struct weak_access {
	volatile void *at;
	size_t size;
	int order;
	const char *function;
};

enum weak_update {
	WEAK_EXCHANGE,
	WEAK_ADD,
	WEAK_OR,
};

uint64_t weak_load(struct weak_access access);
void weak_store(struct weak_access access, uint64_t value);
uint64_t weak_update(struct weak_access access, enum weak_update how,
		     uint64_t operand);
bool weak_swap(struct weak_access access, uint32_t *expected, uint32_t value);
void weak_fence(int order, const char *function);

#define WEAK(p, order)                                                    \
	((struct weak_access){(volatile void *) (p), sizeof(*(p)), order, \
			      __func__})
#define WEAK_AS(p, value) ((__typeof__(*(p) + 0)) (value))

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_add_explicit
#undef atomic_fetch_or_explicit
#undef atomic_compare_exchange_strong_explicit
#undef acquire_fence
#undef release_fence

#define atomic_load_explicit(p, order) WEAK_AS(p, weak_load(WEAK(p, order)))
#define atomic_store_explicit(p, value, order) weak_store(WEAK(p, order), value)
#define atomic_exchange_explicit(p, value, order) \
	weak_update(WEAK(p, order), WEAK_EXCHANGE, value)
#define atomic_fetch_add_explicit(p, value, order) \
	weak_update(WEAK(p, order), WEAK_ADD, value)
#define atomic_fetch_or_explicit(p, value, order) \
	weak_update(WEAK(p, order), WEAK_OR, value)
#define atomic_compare_exchange_strong_explicit(p, expected, value, order, \
						failure)                   \
	weak_swap(WEAK(p, order), expected, value)
#define acquire_fence() weak_fence(memory_order_acquire, __func__)
#define release_fence() weak_fence(memory_order_release, __func__)
#define full_fence() weak_fence(memory_order_seq_cst, __func__)

#endif
