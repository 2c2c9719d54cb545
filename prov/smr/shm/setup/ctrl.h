/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Control requests between endpoints: first contact, and later requests for
 * descriptors. Each is one short-lived socket connection with one message each
 * way. The service threads finish it, so neither application need be polling.
 */
#ifndef SMR_SHM_SETUP_CTRL_H
#define SMR_SHM_SETUP_CTRL_H

#include "shm/setup/link.h"
#include "shm/setup/report.h"
#include "shm/setup/shm_ep.h"

/*
 * Starts contact with a name, unless it is under way, and waits for it until
 * the deadline. 0 means that the link, made or failed, is or will be on the
 * pending list; -EAGAIN, that the request could not be sent yet.
 */
int smr_ctrl_link(struct smr_shm_ep *shm, const struct smr_name *name,
		  uint64_t deadline);

/* Maps all that the peer's table of keys has grown to; -EAGAIN until then. */
int smr_ctrl_keys(struct smr_link *link, uint64_t deadline);

/*
 * Asks for the peer's bulk pool, without waiting. Gives 0 once link->bulk is
 * the caller's to use, -EAGAIN until then, and -ENOSPC if it never will be.
 */
int smr_ctrl_bulk(struct smr_link *link);

/* Unmaps a bulk pool that the peer has closed. */
void smr_ctrl_forget_bulk(struct smr_link *link);

/* Sends a full report to every caller that awaits one. */
void smr_ctrl_report(struct smr_shm_ep *shm, const struct smr_report *report);

/* Asks for the segment that link->mappings wants. Needs the service lock. */
int smr_ctrl_segment(struct smr_link *link, uint64_t deadline);

int smr_ctrl_reserve_fd(struct smr_shm_ep *shm);

/* These need the service lock. */
void smr_ctrl_accept(struct smr_watch *listener);

#endif
