/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_EP_H
#define SMR_API_EP_H

#include "api/av.h"
#include "api/cntr.h"
#include "api/cq.h"
#include "api/handle.h"

struct smr_ep {
	struct smr_handle handle;
	struct smr_port port;
	struct smr_member member;
	uint64_t caps;

	/* What is bound. Each holds a reference. */
	struct smr_av *av;
	struct smr_eq *eq;
	struct smr_cq *tx_cq;
	struct smr_cq *rx_cq;
	struct smr_cntr *cntrs[SMR_TALLY_COUNT];
};

static inline struct smr_ep *smr_ep_of(struct fid *fid)
{
	return owner_of(fid, struct smr_ep, handle.fid.fid);
}

int smr_ep_open(struct fid_domain *domain, struct fi_info *info,
		struct fid_ep **ep, void *context);

/* In ep_bind.c. */
int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
int smr_ep_check_bindings(const struct smr_ep *ep);
void smr_ep_release_bindings(struct smr_ep *ep);

/* Makes the bound queues and counters, and the domain, drive the open port. */
int smr_ep_attach(struct smr_ep *ep);
void smr_ep_detach(struct smr_ep *ep);

/* In ep_opt.c. */
int smr_ep_getopt(struct fid *fid, int level, int name, void *value,
		  size_t *len);
int smr_ep_setopt(struct fid *fid, int level, int name, const void *value,
		  size_t len);

#endif
