/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An operation that waits for its peer: one of ours, or a long read that we
 * serve. The peer's GET, READY and DONE packets name it by its id.
 */
#ifndef SMR_NET_OP_H
#define SMR_NET_OP_H

#include "net/pieces.h"

struct smr_net_op {
	struct dlist entry;
	struct smr_net_conn *conn;
	uint32_t id;
	struct smr_net_push push; /* its source is empty unless it is long */

	struct smr_tx_comp tx_comp;
	bool is_access;
	bool is_long;
	bool is_pulling;
	struct iov_list result;
	union {
		struct smr_net_pull pull; /* our long read */
		struct smr_rma rma;	  /* the peer's */
	};
};

/* Returns NULL without memory. The caller sets push.done. */
struct smr_net_op *smr_net_op_create(struct smr_net_conn *conn);
void smr_net_op_destroy(struct smr_net_op *op);

/* The same for a request. It counts as open once it is launched. */
struct smr_net_op *smr_net_op_for(struct smr_net_conn *conn,
				  const struct smr_request *request);
void smr_net_op_launch(struct smr_net_op *op);

/* Takes a GET, a READY or a DONE. Fails only without memory. */
int smr_net_op_receive(struct smr_net_conn *conn,
		       const struct smr_packet *packet);

/* The carrier must have no piece of the connection. */
void smr_net_ops_abort(struct smr_net_conn *conn);

#endif
