/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The message that each side of a control request sends with its descriptors.
 */
#ifndef SMR_SHM_SETUP_CTRL_MSG_H
#define SMR_SHM_SETUP_CTRL_MSG_H

#include "shm/setup/link.h"

#define SMR_CTRL_MSG_MAGIC 0x21726d73u /* "smr!" */

enum smr_ctrl_op {
	SMR_CTRL_OP_LINK,    /* each sends its region and liveness page */
	SMR_CTRL_OP_KEYS,    /* the callee sends its key table */
	SMR_CTRL_OP_REPORT,  /* for smr top: see report.h */
	SMR_CTRL_OP_SEGMENT, /* a heap segment, and the segment table */
	SMR_CTRL_OP_BULK,    /* the callee opens its bulk pool */
	SMR_CTRL_OP_COUNT,
};

struct smr_ctrl_msg {
	/* These two keep their place in every version. */
	uint32_t magic;
	uint32_t version;

	uint32_t ctrl_op;
	uint32_t refusal;   /* an errno, in a reply */
	uint64_t callee;    /* the incarnation meant, or 0 for any */
	uint64_t cm_cookie; /* the caller's: see struct smr_ep_ctx */
	struct smr_identity from;
	struct smr_name alias; /* the source address of its messages */
	struct smr_segment_desc segment;
};

/*
 * Checks len bytes from a peer. Gives -EPROTO for what is no control message,
 * and logs both versions and gives -EPROTONOSUPPORT for another layout's.
 */
int smr_ctrl_msg_check(const struct smr_ctrl_msg *ctrl_msg, size_t len);

#endif
