/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What other processes see of an endpoint: a name, a region, and a link to each
 * peer that has made contact.
 *
 * The service thread makes links and lists them as pending. The thread that
 * drives the endpoint takes them, and owns them from then on.
 */
#ifndef SMR_SHM_SETUP_SHM_EP_H
#define SMR_SHM_SETUP_SHM_EP_H

#include "core/ep_ctx.h"
#include "shm/wire/doorbell.h"
#include "shm/wire/region.h"

struct smr_shm_ep {
	struct smr_ep_ctx *ctx;
	size_t link_size; /* of the structure that begins with a link */
	struct smr_region region;
	uint64_t incarnation;
	int wake_fd; /* readable once somebody has woken us */
	uint32_t sleeps;
	_Atomic bool tick_due;
	_Atomic bool report_due;
	_Atomic bool wants_ticks; /* even while asleep */

	/* Under the service lock. */
	struct smr_service_client client;
	struct smr_watch relay; /* these two: see sock_repair.h */
	int relay_fd;
	struct dlist links;
	struct hash_table links_by_name;
	struct dlist pending;
	atomic_bool has_pending; /* spares a tick the lock */
	struct dlist reqs;
	uint32_t marked_pin; /* a region's close waits for it to move */
	int spare_fd;	     /* closed to accept and refuse at EMFILE */
	bool has_mappings;   /* of a peer's heap, now or earlier */
	bool closed;
};

static inline const struct smr_name *
smr_shm_ep_name(const struct smr_shm_ep *shm)
{
	return &shm->ctx->listener.name;
}

/* Whether a tick has passed since the last call. */
bool smr_shm_ep_take_tick(struct smr_shm_ep *shm);

/* From now on, whoever rings the doorbell makes wake_fd readable. */
void smr_shm_ep_begin_sleep(struct smr_shm_ep *shm);

static inline bool smr_shm_ep_sleeps(struct smr_shm_ep *shm)
{
	return smr_sleep_current(shm->region.header);
}

/* Wakes whichever of our own threads sleeps on wake_fd. */
void smr_shm_ep_wake(struct smr_shm_ep *shm);

#endif
