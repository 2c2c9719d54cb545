/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and closes an smr_shm_ep, and waits for peers that write its memory. */
#ifndef SMR_SHM_SETUP_OPEN_H
#define SMR_SHM_SETUP_OPEN_H

#include "shm/setup/shm_ep.h"

/* The callback runs in a forked child. */
void smr_shm_ep_init(struct smr_shm_ep *shm, struct smr_ep_ctx *ctx,
		     void (*forked)(struct smr_service_client *client));

/*
 * Claims the name if need be, creates the region, and starts to accept peers.
 */
int smr_shm_ep_open(struct smr_shm_ep *shm);

/* Tells peers whether a counter wants to hear of every direct access. */
void smr_shm_ep_show_counters(struct smr_shm_ep *shm);

/* Closes all links, and returns once no peer writes registered memory. */
void smr_shm_ep_shut(struct smr_shm_ep *shm);

/* Frees the links too. An open endpoint must have been shut. */
void smr_shm_ep_destroy(struct smr_shm_ep *shm);

/* Tells the domain's peers, now and later, that it has keys to the heap. */
void smr_shm_eps_show_heap(struct smr_keys *keys);

/* Waits until no endpoint of the domain, and no peer, uses a revoked entry. */
void smr_shm_eps_quiesce(struct smr_keys *keys, struct smr_key_entry *entry);

#endif
