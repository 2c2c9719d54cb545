/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's record of an operation, from its command to its response. */
#ifndef SMR_SHM_OP_H
#define SMR_SHM_OP_H

#include <rdma/fi_domain.h>

#include "shm/method/sar.h"

/* An operation that awaits the peer's response. */
struct smr_op {
	struct dlist entry;
	struct smr_shm_conn *conn;
	struct smr_tx_comp tx_comp;
	bool is_access;
	bool is_long;	/* it takes the peer more than one step */
	bool is_split;	/* the peer may offer us chunks of it */
	uint8_t method; /* SMR_METHOD_COUNT unless the payload is long */
	struct smr_tuner *tuner; /* that chose the method, or NULL */
	uint64_t number;	 /* of a message: how many went before it */
	size_t received;
	struct iov_list result;
	struct smr_sar_tx sar; /* its stage and error also serve a result */
};

/* Reserves an operation. -FI_EAGAIN if too many accesses are open. */
int smr_op_create(struct smr_shm_conn *conn, const struct smr_request *request,
		  struct smr_op **op);

/* The second half of that, for an operation from the context's pool. */
void smr_op_init(struct smr_op *op, struct smr_shm_conn *conn,
		 const struct smr_request *request);

/* Then call launch once its command is published, or else discard. */
void smr_op_launch(struct smr_op *op);
void smr_op_discard(struct smr_op *op);

void smr_ops_fail(struct smr_shm_conn *conn, int err);

/* Reports and frees an operation. The error is 0 or positive. */
void smr_op_finish(struct smr_op *op, int err);

/* The operation that a peer names. If there is none, the peer is dropped. */
struct smr_op *smr_op_find(struct smr_shm_conn *conn, uint32_t id);

static inline bool smr_op_has_long_payload(const struct smr_op *op)
{
	return op->method != SMR_METHOD_COUNT;
}

#endif
