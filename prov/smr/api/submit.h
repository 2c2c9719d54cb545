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

/* The device number behind fi_mr_desc(). Only FI_HMEM lets us read that. */
static inline uint8_t smr_desc_device(const void *desc)
{
	return desc ? *(const uint8_t *) desc : 0;
}

static inline bool smr_descs_have_device(void *const *desc, size_t count)
{
	for (size_t i = 0; desc && i < MIN(count, SMR_IOV_LIMIT); i++)
		if (smr_desc_device(desc[i]))
			return true;
	return false;
}

/* Marks the pieces of a vector that lie on a device. desc may be NULL. */
void smr_vector_locate(struct iov_list *list, void *const *desc);

/* smr_ep_fid_send(), for a request whose vectors have been located. */
ssize_t smr_ep_fid_send_hmem(struct smr_ep_fid *ep_fid,
			     struct smr_request *request);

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
