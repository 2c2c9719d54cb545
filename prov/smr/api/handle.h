/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_HANDLE_H
#define SMR_API_HANDLE_H

/* What the data calls are made on: a port, and default flags for it. */

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "proto/op.h"
#include "proto/recv.h"
#include "proto/word.h"

#define SMR_COMPLETION_LEVELS                                               \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | \
	 FI_MATCH_COMPLETE)

/* The flags that need nothing more than the access itself. */
#define SMR_PLAIN_ACCESS_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_MORE | SMR_COMPLETION_LEVELS)

struct smr_direction {
	uint64_t op_flags; /* for the calls that take none */
	uint64_t forced;   /* FI_COMPLETION, unless completions are selective */
};

struct smr_handle {
	struct fid_ep fid;
	struct smr_port *port;
	struct smr_direction tx;
	struct smr_direction rx;

	/* Lengths below these may take the quick paths; 0 if none may. */
	size_t quick_inject_limit;
	size_t quick_send_limit;
	bool quick_recvs;
	uint64_t inject_flags;
	uint64_t detours; /* FI_TRANSMIT, FI_RECV: what api/detour.h must see */

	struct smr_ep *ep;   /* NULL in a shared receive context */
	uint64_t directions; /* FI_TRANSMIT, FI_RECV: what it serves */
	bool dormant;	     /* a context that has not been enabled */
	struct dlist aliases;
};

static inline struct smr_handle *smr_handle_of(struct fid_ep *fid)
{
	return owner_of(fid, struct smr_handle, fid);
}

static inline struct smr_handle *smr_handle_at(struct fid *fid)
{
	return owner_of(fid, struct smr_handle, fid.fid);
}

static inline bool smr_handle_is_enabled(const struct smr_handle *handle)
{
	return !handle->dormant && handle->port->state != SMR_PORT_NEW;
}

/* Takes default flags from the info. The caller sets fid.fid and fid.cm. */
void smr_handle_init(struct smr_handle *handle, struct smr_port *port,
		     uint64_t directions, const struct fi_info *info);

/* Chooses the calls and quick paths; again after any change of flags. */
void smr_handle_configure(struct smr_handle *handle);

/* Answers FI_GETOPSFLAG, FI_SETOPSFLAG and FI_ALIAS. */
int smr_handle_control(struct smr_handle *handle, int command, void *arg);

static inline uint64_t smr_default_flags(const struct smr_direction *direction)
{
	return direction->op_flags | direction->forced;
}

/* Checks and copies an application's vector. */
int smr_vector_init(struct iov_list *list, const struct iovec *iov,
		    size_t count);

/* These check a request's flags and size, and pass it on under the guard. */
ssize_t smr_handle_send(struct smr_handle *handle, struct smr_request *request);
ssize_t smr_handle_recv(struct smr_handle *handle,
			const struct smr_recv_request *request);

/* True if the quick path has begun the access; else it has done nothing. */
static ALWAYS_INLINE bool smr_handle_try_word(struct smr_handle *handle,
					      const struct smr_word *word)
{
	return !(word->flags & ~SMR_PLAIN_ACCESS_FLAGS) &&
	       !(handle->detours & FI_TRANSMIT) &&
	       smr_word_send(handle->port, word);
}

/* By whether the port has a guard. */
extern struct fi_ops_msg smr_msg_ops[2];
extern struct fi_ops_tagged smr_tagged_ops[2];
extern struct fi_ops_rma smr_rma_ops;
extern struct fi_ops_atomic smr_atomic_ops;

#endif
