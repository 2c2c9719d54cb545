/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Progress. A poll looks at the few connections that were busy lately (the hot
 * ones) and at the doorbell, so its cost does not grow with the number of
 * peers. Every step is bounded.
 */
#ifndef SMR_SHM_POLL_H
#define SMR_SHM_POLL_H

#include "shm/receive.h"
#include "shm/responses.h"

/* The doorbell, scheduled work, and the review of the hot connections. */
void smr_progress_rest(struct smr_shm *shm);

static ALWAYS_INLINE void smr_progress(struct smr_shm *shm)
{
	for (uint32_t i = 0; i < shm->hot_count; i++) {
		struct smr_shm_conn *conn = shm->hot[i];

		if (smr_consumer_peek(&conn->rx.ring))
			smr_progress_commands(conn);
		else if (unlikely(smr_producer_is_cold(&conn->tx.ring)))
			smr_producer_warm(&conn->tx.ring);
		if (conn->base.awaiting)
			smr_ops_poll(conn);
	}
	if (unlikely(smr_bell_rang(shm->header) ||
		     !dlist_empty(&shm->base.work) || !--shm->polls_to_review))
		smr_progress_rest(shm);
}

/*
 * Prepares to sleep; see wire/doorbell.h. After true, anything new makes
 * wake_fd readable. False means that there is more to do first.
 */
bool smr_progress_arm(struct smr_shm *shm);

#endif
