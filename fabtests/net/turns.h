/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets a test catch a long payload half way between two hosts. */
#ifndef FT_NET_TURNS_H
#define FT_NET_TURNS_H

#include <stdatomic.h>

#include "harness/harness.h"

/* More than the sockets hold. */
#define FT_HUGE ((size_t) 48 << 20)

/*
 * Drives progress while no other rank does. Two ranks that poll at once could
 * move the whole payload within one call. It uses the start of ft_scratch().
 */
static inline void ft_progress_in_turn(void)
{
	atomic_bool *is_taken = ft_scratch();

	/* Relaxed, both: only the kernel's sockets are guarded. */
	while (atomic_exchange_explicit(is_taken, true, memory_order_relaxed))
		ft_sleep_ms(1);
	ft_progress();
	atomic_store_explicit(is_taken, false, memory_order_relaxed);
	ft_sleep_ms(1);
}

#endif
