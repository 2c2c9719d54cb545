/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/method.h"

#include "shm/ack.h"
#include "shm/method/ipc.h"
#include "shm/method/sar.h"
#include "shm/method/split.h"

/* How many of the oldest transfers are worked on at once. */
#define WINDOW 16

#define SAR \
	.by_segments = true, .start = smr_sar_start, .advance = smr_sar_advance
#define SPLIT .start = smr_split_start, .advance = smr_split_advance

const struct smr_method_ops smr_methods[SMR_METHOD_COUNT] = {
	[SMR_METHOD_SAR] = {"sar", SAR},
	[SMR_METHOD_SAR_NT] = {"sar-nt", SAR, .non_temporal = true},
	[SMR_METHOD_CMA] = {"cma", SPLIT},
	[SMR_METHOD_CMA_SPLIT] = {"cma-split", SPLIT, .is_split = true},
	[SMR_METHOD_MAPPED] = {"heap", SPLIT, .is_split = true},
	[SMR_METHOD_CUDA_IPC] = {"cuda-ipc", .start = smr_ipc_start,
				 .advance = smr_ipc_advance},
};

void smr_rndv_rx_start(struct smr_rndv_rx *rndv, bool prompt)
{
	const struct smr_method_ops *method = &smr_methods[rndv->method];

	if (!rndv->dest.len) {
		smr_rndv_rx_decline(rndv, 0);
		return;
	}
	if (!prompt)
		rndv->eager = SMR_EAGER_NONE;
	rndv->by_segments = method->by_segments;
	rndv->into_heap = false;
	smr_rndv_rx_activate(rndv);
	method->start(rndv);
	smr_conn_schedule(&rndv->conn->base);
}

/* The oldest transfers, up to the first with another advance function. */
static unsigned window(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest)
{
	unsigned count = 0;

	dlist_foreach(&conn->rx.rndvs, struct smr_rndv_rx, rndv, entry) {
		if (count == WINDOW ||
		    (count && smr_methods[rndv->method].advance !=
				      smr_methods[oldest[0]->method].advance))
			break;
		oldest[count++] = rndv;
	}
	return count;
}

bool smr_rndv_rxs_advance(struct smr_shm_conn *conn)
{
	bool moved = smr_chunks_collect(conn);
	struct smr_rndv_rx *oldest[WINDOW];
	unsigned count = window(conn, oldest);

	if (!count)
		return moved;
	/* A transfer that fell back to SAR may have left chunks on offer. */
	if (oldest[0]->by_segments && smr_chunks_take_back(conn))
		return true;
	return smr_methods[oldest[0]->method].advance(conn, oldest, count) ||
	       moved;
}

static uint64_t oldest_message(const struct dlist *rndvs)
{
	uint64_t oldest = UINT64_MAX;

	dlist_foreach(rndvs, struct smr_rndv_rx, rndv, entry)
		if (rndv->is_message)
			oldest = MIN(oldest, rndv->number);
	return oldest;
}

void smr_rndv_rxs_abort(struct smr_shm_conn *conn)
{
	dlist_foreach(&conn->rx.parked, struct smr_rndv_rx, rndv, entry)
		smr_rndv_rx_decline(rndv, SMR_EGONE);
	dlist_foreach(&conn->rx.rndvs, struct smr_rndv_rx, rndv, entry) {
		/* One that only awaits a finished chunk still succeeds. */
		if (rndv->front < rndv->back)
			rndv->error = SMR_EGONE;
		smr_rndv_rx_settle(rndv);
	}
	smr_chunks_revoke(conn);
}

void smr_rndv_rxs_close(struct smr_shm_conn *conn)
{
	uint64_t parked = oldest_message(&conn->rx.parked);
	uint64_t active = oldest_message(&conn->rx.rndvs);
	uint64_t oldest = conn->rx.acks.lost_failure ? 0 : MIN(parked, active);

	conn->rx.acks.is_closing = true;
	smr_rndv_rxs_abort(conn);
	/* These await a chunk. Their senders are told that they failed. */
	dlist_foreach(&conn->rx.rndvs, struct smr_rndv_rx, rndv, entry) {
		rndv->error = SMR_EGONE;
		if (rndv->is_message)
			smr_ack_send(conn, rndv->id, SMR_EGONE, 0);
	}
	smr_ack_close(conn, oldest);
}

void smr_rndv_rxs_abandon(struct smr_shm_conn *conn)
{
	smr_rndv_rxs_abort(conn);
	smr_chunks_abandon(conn);
	smr_ack_destroy(conn);
	if (conn->rx.ipc_process)
		smr_ipc_tidy(conn);
}
