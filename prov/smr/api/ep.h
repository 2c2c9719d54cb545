/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_EP_H
#define SMR_API_EP_H

#include "api/av.h"
#include "api/cntr.h"
#include "api/cq.h"
#include "api/ep_fid.h"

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

	bool has_stx; /* which it does not use, and so does not hold */
};

/* The endpoint behind any of its ep_fids. */
static inline struct smr_ep *smr_ep_of(struct fid *fid)
{
	return smr_ep_fid_at(fid)->ep;
}

int smr_ep_open(struct fid_domain *domain, struct fi_info *info,
		struct fid_ep **ep, void *context);

/* An endpoint with a generated name, whatever addresses the info has. */
int smr_ep_create(struct fid_domain *domain, const struct fi_info *info,
		  struct smr_ep **ep);

/* Joins the domain, and prepares a context to receive as the info says. */
int smr_ep_init_ctx(struct smr_ep_ctx *ctx, struct smr_member *member,
		    struct fid_domain *domain, const struct fi_info *info);

/* For the endpoint's own ep_fid, or a context's. */
int smr_ep_enable(struct smr_ep_fid *ep_fid);

int smr_ep_getname(struct fid *fid, void *addr, size_t *len);
int smr_ep_setname(struct fid *fid, void *addr, size_t len);

/* In ep_bind.c. */
int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
int smr_ep_check_bindings(const struct smr_ep *ep);
void smr_ep_release_bindings(struct smr_ep *ep);

/* Ends FI_TRANSMIT or FI_RECV, and lets go of its queue and counters. */
void smr_ep_close_direction(struct smr_ep *ep, uint64_t direction);

/* Makes the bound queues and counters, and the domain, drive the open context.
 */
int smr_ep_attach(struct smr_ep *ep);
void smr_ep_detach(struct smr_ep *ep);

/* In ep_opt.c. */
int smr_option_give(size_t size, void *value, size_t *len);
int smr_ep_getopt(struct fid *fid, int level, int name, void *value,
		  size_t *len);
int smr_ep_setopt(struct fid *fid, int level, int name, const void *value,
		  size_t len);

#endif
