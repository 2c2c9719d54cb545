/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_FETCH_H
#define SMR_PROTO_FETCH_H

/*
 * Transfers that take one copy: the receiver reads the sender's memory, by CMA
 * or through a mapping, and offers it the back half as jobs.
 */

#include "proto/transfer.h"

/* What the sender is doing about our jobs. */
enum smr_helper {
	SMR_HELPER_IDLE,
	SMR_HELPER_BUSY,
	SMR_HELPER_FINISHED, /* a job, since we last looked */
};

/* Whether CMA can read the sender, who is told if not. */
bool smr_fetch_possible(struct smr_conn *conn);

/* Makes one bounded copy for the oldest transfers. False if none is ours. */
bool smr_fetch_advance(struct smr_conn *conn, struct smr_transfer **oldest,
		       unsigned count, enum smr_helper helper);

enum smr_helper smr_jobs_collect(struct smr_conn *conn);

/* Does one job that the sender has not begun. False if there is none. */
bool smr_jobs_take_back(struct smr_conn *conn);

/* Whether no open job is one that the sender may write through a mapping. */
bool smr_jobs_are_by_cma(const struct smr_conn *conn);

/* Fails all jobs but those being written; and, with a quiet sender, all. */
void smr_jobs_revoke(struct smr_conn *conn);
void smr_jobs_abandon(struct smr_conn *conn);

#endif
