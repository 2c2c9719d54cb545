/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receive context: posted receives and unexpected messages. Several
 * endpoint contexts may share one.
 */
#ifndef SMR_CORE_SRX_H
#define SMR_CORE_SRX_H

#include "base/limits.h"
#include "core/match.h"
#include "util/bufpool.h"

/* SMR_OP_MSG and SMR_OP_TAGGED never match each other. */
#define SMR_MESSAGE_OPS 2

/* Unexpected messages are kept in records of a few sizes. */
#define SMR_RECORD_SIZES 3

/* The default of FI_OPT_MIN_MULTI_RECV. */
#define SMR_MIN_MULTI_RECV 64

/* The memory of unexpected messages; see backpressure.h. */
struct smr_allowance {
	size_t limit;
	size_t held;
	size_t headers;	     /* the part of that whose payloads are elsewhere */
	size_t free_headers; /* how much of this part does not count */
	size_t excused;	     /* overshoot of a fixed limit, not counted */
	size_t senders;
	struct dlist restrained; /* connections */
	bool is_fixed;		 /* by the user */
	bool is_checked;	 /* against the memory that is free */
	bool has_warned;

	/* What tells a receiver that waits from one that is slow. */
	uint64_t ticked_at;
	bool took_message; /* since then */
	bool call_failed;  /* a peek, or a send for a whole tick */
	bool had_open_send;
};

struct smr_srx {
	struct bufpool recvs;
	struct smr_recv_queue posted[SMR_MESSAGE_OPS];
	struct smr_msg_queue unexpected[SMR_MESSAGE_OPS];
	struct dlist claimed;
	struct dlist filling; /* matched, while the payload is on its way */
	uint64_t arrivals;    /* of unexpected messages, so far */
	size_t min_multi_recv;

	struct bufpool records[SMR_RECORD_SIZES];
	struct smr_allowance allowance;
};

#endif
