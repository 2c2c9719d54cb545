/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol of direct RMA, in which an initiator touches a peer's memory by
 * itself. An access through the queues is ordered with all that its initiator
 * does before and after, and programs build locks on that. The fences here give
 * a direct access the same meaning.
 *
 * The owner may close the memory at any time. So a writer publishes a hazard,
 * as with hazard pointers: the number of the key in use, or 0 when idle.
 *
 *	writer                       owner
 *	set the hazard               revoke the key, or close the link
 *	fence                        fence
 *	check the key and the link   wait while the hazard names the key
 *	write, clear the hazard
 *
 * Invariant: either the writer's check fails, or the owner waits for it. A
 * reader checks after its copy instead, and is never waited for.
 */
#ifndef SMR_SHM_WIRE_ACCESS_H
#define SMR_SHM_WIRE_ACCESS_H

#include <stdbool.h>
#include <sys/uio.h>

#include "mem/copy.h"
#include "mem/keys.h"

/* A flag in the hazard: the kernel will do the write. */
#define SMR_ACCESS_BY_CMA (UINT32_C(1) << 31)

static ALWAYS_INLINE void smr_access_set_hazard(struct smr_channel *channel,
						uint32_t number)
{
	/* Release, to smr_access_hazard(): the bytes of the last write. */
	atomic_store_explicit(&channel->writing, number, memory_order_release);
}

static inline uint32_t smr_access_hazard(struct smr_channel *channel)
{
	/* Acquire, from smr_access_set_hazard(). */
	return atomic_load_explicit(&channel->writing, memory_order_acquire);
}

/* Whoever sees the write, such as a flag, also sees what came before it. */
static ALWAYS_INLINE void smr_access_before_write(void)
{
	release_fence();
}

/* The write is visible before its completion, and before any later load. */
static ALWAYS_INLINE void smr_access_after_write(void)
{
	full_fence();
}

/* The read does not pass an earlier store, such as to the caller's own flag. */
static ALWAYS_INLINE void smr_access_before_read(void)
{
	full_fence();
}

/* Neither the check of the key nor a later read passes this one. */
static ALWAYS_INLINE void smr_access_after_read(void)
{
	acquire_fence();
}

/* The middle of a write whose check has passed. */
static ALWAYS_INLINE void smr_access_put(struct smr_channel *channel,
					 copy_fn *copy, void *target,
					 const struct iovec *source)
{
	smr_access_before_write();
	copy(target, source->iov_base, source->iov_len);
	smr_access_set_hazard(channel, 0);
	smr_access_after_write();
}

static ALWAYS_INLINE void smr_access_get(copy_fn *copy, const void *target,
					 const struct iovec *result)
{
	smr_access_before_read();
	copy(result->iov_base, target, result->iov_len);
	smr_access_after_read();
}

/* The check after setting the hazard, or after a read. */
static ALWAYS_INLINE bool smr_access_check(const struct smr_key_ref *ref)
{
	/* With smr_keys_revoke() and smr_link_close(). */
	full_fence();
	return smr_key_holds(ref);
}

/* Goes before and after an atomic update. On x86 the update is the fence. */
static ALWAYS_INLINE void smr_access_around_update(void)
{
#if !defined(__x86_64__)
	full_fence();
#endif
}

/*
 * An owner cannot wait for a writer that is stopped. So it vetoes the CMA call
 * that the writer may have yet to make. One byte changes, as the kernel might
 * read a wider change in halves, and makes the first length negative.
 */
static inline void smr_access_veto(struct smr_channel *channel)
{
	/* Relaxed: the fence puts it before the look at the writer's state. */
	atomic_store_explicit(&channel->cma_dest.veto, UINT64_C(1) << 63,
			      memory_order_relaxed);
	full_fence();
}

/* For the writer, before it sets its hazard or takes a chunk. */
static inline void smr_access_lift_veto(struct smr_channel *channel)
{
	/* Relaxed: setting the hazard or taking the chunk releases it. */
	if (unlikely(atomic_load_explicit(&channel->cma_dest.veto,
					  memory_order_relaxed)))
		atomic_store_explicit(&channel->cma_dest.veto, 0,
				      memory_order_relaxed);
}

#endif
