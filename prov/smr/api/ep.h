/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_EP_H
#define SMR_API_EP_H

#include "api/av.h"
#include "api/cntr.h"
#include "api/cq.h"
#include "api/ep_fid.h"
#include "base/settings.h"

/* An endpoint: its ep_fid, its data path (ep_ctx) and what is bound to it. */

struct smr_ep {
	struct smr_ep_fid ep_fid;
	struct smr_ep_ctx ctx;
	struct smr_member member;
	uint64_t caps;
	enum fi_ep_type type;
	uint32_t addr_format;
	struct smr_addr addr; /* as fi_getname has it */
	struct smr_cm *cm;    /* of FI_EP_MSG */

	/* What is bound. Each holds a reference. */
	struct smr_av *av;
	struct smr_eq *eq;
	struct smr_cq *tx_cq;
	struct smr_cq *rx_cq;
	struct smr_cntr *cntrs[SMR_CNTR_TYPE_COUNT];
	struct smr_shared_rx *shared_rx;
	struct dlist shared_rx_entry;

	bool has_stx; /* unused, so no reference is held */
};

/* The endpoint behind any of its ep_fids. */
static inline struct smr_ep *smr_ep_of(struct fid *fid)
{
	return smr_ep_fid_at(fid)->ep;
}

/* Joins the domain, and initialises an ep_ctx with the info's receive size. */
int smr_ep_init_ctx(struct smr_ep_ctx *ctx, struct smr_member *member,
		    struct fid_domain *domain, const struct fi_info *info);

int smr_ep_getname(struct fid *fid, void *addr, size_t *len);
int smr_ep_setname(struct fid *fid, void *addr, size_t len);

/* Whether the user chose this queue size. A default size is not enforced. */
static inline bool smr_size_is_chosen(size_t size, const size_t *setting)
{
	return (size && size != *setting) || smr_setting_is_given(setting);
}

#endif
