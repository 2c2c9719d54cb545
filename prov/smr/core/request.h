/* SPDX-License-Identifier: BSD-2-Clause */
/* A send, RMA or atomic operation as the application asked for it. */
#ifndef SMR_CORE_REQUEST_H
#define SMR_CORE_REQUEST_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include "mem/keys.h"

#define SMR_COMPLETION_LEVELS                                               \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | \
	 FI_MATCH_COMPLETE)

/* The flags that need nothing more than the access itself. */
#define SMR_PLAIN_ACCESS_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_MORE | SMR_COMPLETION_LEVELS)

struct smr_request {
	uint8_t op; /* enum smr_opcode */
	uint8_t span_count;
	uint8_t datatype; /* or the kind of an SMR_OP_JOURNAL */
	uint8_t atomic_op;
	uint64_t kind; /* the flags of its completion, such as FI_SEND|FI_MSG */
	uint64_t flags; /* with FI_COMPLETION if success is to be reported */
	fi_addr_t addr;
	void *context;
	/*
	 * If not NULL, it is called with the context in place of a completion.
	 */
	void (*done)(void *context);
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
	request->done = NULL;
	request->tag = request->data = 0;
	iov_list_empty(&request->payload);
	iov_list_empty(&request->result);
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

/* Copies a request, and its payload to space. False if a device fails at it. */
bool smr_request_stage(struct smr_request *staged, uint8_t *space,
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
	void (*done)(void *context);
	uint64_t kind;
	bool wanted; /* errors are reported regardless */
};

static inline struct smr_tx_comp
smr_tx_comp_for(const struct smr_request *request)
{
	return (struct smr_tx_comp){request->context, request->done,
				    request->kind,
				    request->flags & FI_COMPLETION};
}

static inline uint64_t smr_send_kind(uint8_t op)
{
	return FI_SEND | (op == SMR_OP_TAGGED ? FI_TAGGED : FI_MSG);
}

#endif
