/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_CNTR_H
#define SMR_API_CNTR_H

#include "api/member.h"
#include "core/waiter.h"

/* Counters: the calls of fi_cntr(3). */

struct smr_cntr {
	struct fid_cntr fid;
	struct smr_counter counter;
	struct smr_waiter waiter;
	struct smr_member member;
	enum fi_wait_obj wait_obj;
	_Atomic uint64_t seen; /* value and errors together, as last read */
	_Atomic unsigned polls_to_pause;
};

int smr_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		  struct fid_cntr **cntr, void *context);
int smr_cntr_trywait(struct smr_cntr *cntr);

#endif
