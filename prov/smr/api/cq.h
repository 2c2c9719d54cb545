/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CQ_H
#define SMR_API_CQ_H

#include "api/member.h"
#include "core/waiter.h"

/* Completion queues: the calls of fi_cq(3). Reading one drives progress. */

struct smr_cq {
	struct fid_cq fid;
	struct smr_cqueue queue;
	struct smr_lock *lock;
	struct smr_waiter waiter;
	struct smr_member member;
	size_t entry_size;
	enum fi_wait_obj wait_obj;
	_Atomic unsigned signals; /* calls of fi_cq_signal */
	_Atomic unsigned signals_seen;
	struct smr_name err_data; /* of the last error read */
};

int smr_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		struct fid_cq **cq, void *context);
int smr_cq_trywait(struct smr_cq *cq);

#endif
