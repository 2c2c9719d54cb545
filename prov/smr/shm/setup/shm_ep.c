/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/shm_ep.h"

#include "base/socket.h"

void smr_shm_ep_wake(struct smr_shm_ep *shm)
{
	uint32_t sleep = smr_sleep_current(shm->region.header);

	if (!sleep)
		return;
	if (smr_wake_send(shm->wake_fd, shm->incarnation))
		smr_sleep_end(shm->region.header, sleep);
	else
		/* Relaxed: see needs_waking(), which has a tick try again. */
		atomic_store_explicit(&shm->wants_ticks, true,
				      memory_order_relaxed);
}

void smr_shm_ep_begin_sleep(struct smr_shm_ep *shm)
{
	smr_wake_drain(shm->wake_fd);
	if (!++shm->sleeps)
		shm->sleeps++;
	smr_sleep_begin(shm->region.header, shm->sleeps);
}

bool smr_shm_ep_take_tick(struct smr_shm_ep *shm)
{
	/* Relaxed: the bell that led here acquired it. */
	return atomic_exchange_explicit(&shm->tick_due, false,
					memory_order_relaxed);
}
