/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_OP_H
#define SMR_SHM_OP_H

/* What the application asks to be sent, and what we keep until it has ended. */

#include <rdma/fi_domain.h>

#include "shm/method/sar.h"

struct smr_request {
	uint8_t op; /* enum smr_opcode, up to SMR_OP_ATOMIC */
	uint8_t span_count;
	uint8_t datatype;
	uint8_t atomic_op;
	uint64_t kind; /* the flags of its completion, such as FI_SEND|FI_MSG */
	uint64_t flags; /* with FI_COMPLETION if success is to be reported */
	fi_addr_t addr;
	void *context;
	uint64_t tag;
	uint64_t data;
	size_t len; /* of the message, or of the target's memory */
	struct iov_list
		payload; /* an atomic's has its operands, then compares */
	struct iov_list result;
	struct smr_span spans[SMR_IOV_LIMIT];
};

/* Leaves the vectors empty, without the cost of clearing them. */
static inline void smr_request_init(struct smr_request *request,
				    enum smr_opcode op, uint64_t kind,
				    uint64_t flags)
{
	request->op = op;
	request->span_count = request->datatype = request->atomic_op = 0;
	request->kind = kind;
	request->flags = flags;
	request->context = NULL;
	request->tag = request->data = 0;
	request->payload.count = request->payload.len = 0;
	request->result.count = request->result.len = 0;
}

static inline bool smr_request_is_access(const struct smr_request *request)
{
	return request->op >= SMR_OP_WRITE;
}

/* The bytes that must be copied if the request is to be sent later. */
static inline size_t smr_request_injected(const struct smr_request *request)
{
	return request->flags & FI_INJECT ? request->payload.len : 0;
}

/* Copies a request, and that many bytes to space. */
void smr_request_keep(struct smr_request *kept, uint8_t *space,
		      const struct smr_request *request);

/* What an access needs of its target's registration. */
static inline unsigned smr_request_rights(const struct smr_request *request)
{
	bool modifies = request->op == SMR_OP_ATOMIC ?
				request->atomic_op != FI_ATOMIC_READ :
				request->op == SMR_OP_WRITE;

	return (modifies ? SMR_RIGHT_WRITE : 0) |
	       (request->kind & FI_READ ? SMR_RIGHT_READ : 0);
}

/* How an operation's end is reported. */
struct smr_tx_comp {
	void *context;
	uint64_t kind;
	bool wanted; /* errors are reported regardless */
};

static inline struct smr_tx_comp
smr_tx_comp_for(const struct smr_request *request)
{
	return (struct smr_tx_comp){request->context, request->kind,
				    request->flags & FI_COMPLETION};
}

void smr_tx_comp_write(struct smr_ep_ctx *ctx,
		       const struct smr_tx_comp *tx_comp, int err);

/* An operation that awaits the peer's response. */
struct smr_op {
	struct dlist entry;
	struct smr_conn *conn;
	struct smr_tx_comp tx_comp;
	bool is_access;
	bool is_long;	/* it takes the peer more than one step */
	uint8_t method; /* SMR_METHOD_COUNT unless the payload is long */
	struct smr_tuner *tuner; /* that chose the method, or NULL */
	uint64_t number;	 /* of a message: how many went before it */
	size_t received;
	struct iov_list result;
	struct smr_sar_tx sar;
};

/* Reserves an operation. -FI_EAGAIN if too many accesses are open. */
int smr_op_create(struct smr_conn *conn, const struct smr_request *request,
		  struct smr_op **op);

/* The second half of that, for an operation from the context's pool. */
void smr_op_init(struct smr_op *op, struct smr_conn *conn,
		 const struct smr_request *request);

/* One of these follows: the first once its command has been published. */
void smr_op_launch(struct smr_op *op);
void smr_op_discard(struct smr_op *op);

/* Acts on the peer's responses and chunks. False if there were none. */
bool smr_ops_poll(struct smr_conn *conn);

struct smr_command;
int smr_op_take_reply(struct smr_conn *conn, const struct smr_command *segment);

void smr_ops_fail(struct smr_conn *conn, int err);

#endif
