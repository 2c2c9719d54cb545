/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The slow path of the data calls: checks a request, and passes it to the core.
 * Triggers, connected endpoints, datagrams and contexts that serve one
 * direction get further checks here, which a plain RDM endpoint never sees.
 */
#ifndef SMR_API_SUBMIT_H
#define SMR_API_SUBMIT_H

#include <rdma/fi_tagged.h>

#include "api/ep_fid.h"
#include "core/recv.h"

/* Checks and copies an application's vector. */
int smr_vector_init(struct iov_list *list, const struct iovec *iov,
		    size_t count);

/* These check a request's flags and size, and pass it on under the lock. */
ssize_t smr_ep_fid_send(struct smr_ep_fid *ep_fid, struct smr_request *request);

ssize_t smr_ep_fid_recv(struct smr_ep_fid *ep_fid,
			const struct smr_recv_request *request);

/* Untagged calls pass a tag of 0. No default flags are added. */
ssize_t smr_message_send(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags);

ssize_t smr_message_recv(struct fid_ep *ep, uint8_t op,
			 const struct fi_msg_tagged *msg, uint64_t flags);

#endif
