/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_REGION_JOB_H
#define SMR_REGION_JOB_H

/*
 * Jobs share the copying of a long payload. The owner offers one; then either
 * the sender takes it, which announces its write, or the owner takes it back.
 * Only a job that the sender has taken is ever waited for.
 */

#include <stdbool.h>

#include "region/layout.h"

static inline uint32_t smr_job_state(struct smr_job *job)
{
	/* Acquire, from smr_job_set(): the offer, or the written bytes. */
	return atomic_load_explicit(&job->state, memory_order_acquire);
}

static inline void smr_job_set(struct smr_job *job, enum smr_job_state state)
{
	/* Release, to smr_job_state() and smr_job_claim(). */
	atomic_store_explicit(&job->state, state, memory_order_release);
}

/* Moves an offered job on: to taken by the sender, to free by the owner. */
static inline bool smr_job_claim(struct smr_job *job, enum smr_job_state state)
{
	uint32_t offered = SMR_JOB_OFFERED;

	/* Acquires from smr_job_set(), and releases a lifted veto. */
	return smr_job_state(job) == SMR_JOB_OFFERED &&
	       atomic_compare_exchange_strong_explicit(
		       &job->state, &offered, state, memory_order_acq_rel,
		       memory_order_relaxed);
}

#endif
