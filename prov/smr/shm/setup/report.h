/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint tells "smr top", which asks with SMR_CTRL_OP_REPORT.
 *
 * The service thread replies at once with an outline, keeps the request open
 * and rings the doorbell. Only progress may read the context, so the full
 * report follows when the endpoint next polls, if the caller is still there.
 */
#ifndef SMR_SHM_SETUP_REPORT_H
#define SMR_SHM_SETUP_REPORT_H

#include "base/name.h"

/* Changes with anything below. */
#define SMR_REPORT_MAGIC 0x32706f74u /* "top2" */

/* Of each kind. A whole report must fit a socket's default buffer. */
#define SMR_REPORT_LISTED 256

enum smr_figure {
	/* An outline has only these two. */
	SMR_FIGURE_PEERS,
	SMR_FIGURE_DEAD_PEERS,

	SMR_FIGURE_POSTED,
	SMR_FIGURE_UNEXPECTED,
	SMR_FIGURE_UNEXPECTED_BYTES,
	SMR_FIGURE_HELD_BYTES,
	SMR_FIGURE_PENDING,

	/* The rest only grow. */
	SMR_FIGURE_SENT,
	SMR_FIGURE_SENT_BYTES,
	SMR_FIGURE_RECEIVED,
	SMR_FIGURE_RECEIVED_BYTES,
	SMR_FIGURE_ACCESSES,
	SMR_FIGURE_SERVED,

	/* Operations begun, by the way that their payload took. */
	SMR_FIGURE_INLINE,
	SMR_FIGURE_INJECT,
	SMR_FIGURE_DIRECT,
	SMR_FIGURE_SAR,
	SMR_FIGURE_SAR_NT,
	SMR_FIGURE_CMA,
	SMR_FIGURE_CMA_SPLIT,
	SMR_FIGURE_MAPPED,
	SMR_FIGURE_CUDA_IPC,
	SMR_FIGURE_NETWORK,
	SMR_FIGURE_COUNT,
};

enum smr_item_kind {
	SMR_ITEM_RECV,
	SMR_ITEM_MESSAGE,
	SMR_ITEM_PEER,
	SMR_ITEM_KINDS,
};

enum smr_item_state {
	SMR_ITEM_POSTED,

	SMR_ITEM_HERE,
	SMR_ITEM_WITH_SENDER,
	SMR_ITEM_CLAIMED,

	SMR_ITEM_CONNECTED,
	SMR_ITEM_THROTTLED, /* by our unexpected limit */
	SMR_ITEM_ABSENT,
	SMR_ITEM_DEAD,
	SMR_ITEM_STATES,
};

struct smr_item {
	uint16_t kind;
	uint16_t state;
	uint32_t is_tagged;
	struct smr_name peer; /* empty in a receive from any source */
	union {
		struct {
			uint64_t tag;
			uint64_t ignore;
			uint64_t len;
		};
		struct {
			uint64_t sent;
			uint64_t received;
			uint64_t pending;
		};
	};
};

/* Only the items in use are sent. */
struct smr_report {
	uint32_t magic;
	uint32_t is_full;
	struct smr_name name;
	char program[32];
	int32_t rank; /* -1 if no launcher gave one */
	uint32_t item_count;
	uint64_t incarnation;
	uint64_t time; /* nanoseconds, on the endpoint's clock */
	uint64_t omitted[SMR_ITEM_KINDS];
	uint64_t figures[SMR_FIGURE_COUNT];
	struct smr_item items[];
};

#define SMR_REPORT_ITEMS ((size_t) SMR_ITEM_KINDS * SMR_REPORT_LISTED)

static inline size_t smr_report_size(size_t item_count)
{
	return sizeof(struct smr_report) + item_count * sizeof(struct smr_item);
}

struct smr_shm_ep;

/* Clears a report, and says whose it is. */
void smr_report_begin(struct smr_report *report, const struct smr_shm_ep *shm);

/* Sends the outline and asks progress for the rest. Needs the service lock. */
int smr_report_request(struct smr_shm_ep *shm, int fd);

/* Whether a report has been requested since the last call. */
bool smr_report_take_request(struct smr_shm_ep *shm);

#endif
