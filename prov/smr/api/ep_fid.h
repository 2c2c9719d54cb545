/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_EP_FID_H
#define SMR_API_EP_FID_H

/* The fid_ep that data calls are made on: an ep_ctx, and default flags. */

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "core/ep_ctx.h"

struct smr_direction {
	uint64_t op_flags; /* for the calls that take none */
	uint64_t forced;   /* FI_COMPLETION, unless completions are selective */
};

struct smr_ep_fid {
	struct fid_ep fid;
	struct smr_ep_ctx *ctx;
	struct smr_direction tx;
	struct smr_direction rx;

	/* Lengths below these may take the fast paths; 0 if none may. */
	size_t fast_inject_limit;
	size_t fast_send_limit;
	bool fast_recvs;
	uint8_t calls; /* enum smr_call_table */
	uint64_t inject_flags;
	uint64_t slowpaths; /* directions that need submit.c's checks */

	struct smr_ep *ep;   /* NULL in a shared receive context */
	uint64_t directions; /* FI_TRANSMIT, FI_RECV: what it serves */
	bool is_disabled;    /* a context that has not been enabled */
	struct dlist aliases;
};

static inline struct smr_ep_fid *smr_ep_fid_of(struct fid_ep *fid)
{
	return owner_of(fid, struct smr_ep_fid, fid);
}

static inline struct smr_ep_fid *smr_ep_fid_at(struct fid *fid)
{
	return owner_of(fid, struct smr_ep_fid, fid.fid);
}

static inline bool smr_ep_fid_is_enabled(const struct smr_ep_fid *ep_fid)
{
	return !ep_fid->is_disabled && ep_fid->ctx->state != SMR_EP_CTX_NEW;
}

/* Takes default flags from the info. The caller sets fid.fid and fid.cm. */
void smr_ep_fid_init(struct smr_ep_fid *ep_fid, struct smr_ep_ctx *ctx,
		     uint64_t directions, const struct fi_info *info);

/* Chooses the call tables and fast paths. Repeat after any change of flags. */
void smr_ep_fid_configure(struct smr_ep_fid *ep_fid);

/* Answers FI_GETOPSFLAG and FI_SETOPSFLAG. */
int smr_ep_fid_op_flags(struct smr_ep_fid *ep_fid, int command,
			uint64_t *flags);

static inline uint64_t smr_default_flags(const struct smr_direction *direction)
{
	return direction->op_flags | direction->forced;
}

/* A connected endpoint ignores the destination of a send: it has one peer. */
#define SMR_CM_PEER ((fi_addr_t) 0)

enum smr_call_table {
	SMR_CALLS_UNLOCKED,
	SMR_CALLS_LOCKED,
	SMR_CALLS_CONNECTED,
	SMR_CALL_TABLES,
};

/* The tables of calls, each in the file of its manual page. */
extern struct fi_ops_ep *const smr_ep_ops;
extern struct fi_ops_msg smr_msg_ops[SMR_CALL_TABLES];
extern struct fi_ops_tagged smr_tagged_ops[SMR_CALL_TABLES];
extern struct fi_ops_rma smr_rma_ops;
extern struct fi_ops_atomic smr_atomic_ops;

/* With FI_HMEM: these read descriptors, and pass host buffers to those above.
 */
extern struct fi_ops_msg smr_hmem_msg_ops[SMR_CALL_TABLES];
extern struct fi_ops_tagged smr_hmem_tagged_ops[SMR_CALL_TABLES];
extern struct fi_ops_rma smr_hmem_rma_ops;
extern struct fi_ops_atomic smr_hmem_atomic_ops;

#endif
