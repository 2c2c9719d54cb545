/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/shared_ctx.h"

#include <stdlib.h>

#include "api/alias.h"
#include "api/info_check.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "core/lifecycle.h"
#include "core/recv.h"

/* Each endpoint has its own command queues, so there is nothing to share. */
struct smr_stx {
	struct fid_stx fid;
	struct smr_member member;
};

/*
 * An ep_ctx with no transport. Receives are posted to its srx, where the bound
 * endpoints match their messages. They all share one lock.
 */
struct smr_shared_rx {
	struct smr_ep_fid ep_fid;
	struct smr_ep_ctx ctx;
	struct smr_member member;
	struct dlist endpoints; /* that are enabled, under the lock */
};

static int stx_close(struct fid *fid)
{
	struct smr_stx *stx = owner_of(fid, struct smr_stx, fid.fid);
	int err = smr_member_leave(&stx->member, "shared transmit context");

	if (!err)
		free(stx);
	return err;
}

static struct fi_ops stx_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = stx_close,
	.bind = smr_no_bind,
	.control = smr_no_control,
	.ops_open = smr_no_ops_open,
};

int smr_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
		 struct fid_stx **out, void *context)
{
	int err = smr_info_check_endpoint(&(struct fi_info){.tx_attr = attr});
	struct smr_stx *stx;

	if (err)
		return err;
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return smr_out_of_memory("a shared context");
	err = smr_member_join(&stx->member,
			      owner_of(domain, struct smr_domain, fid));
	if (err) {
		free(stx);
		return err;
	}
	smr_fid_init(&stx->fid.fid, FI_CLASS_STX_CTX, &stx_fid_ops, context);
	*out = &stx->fid;
	return 0;
}

int smr_stx_bind(struct smr_ep *ep, struct fid *fid)
{
	struct smr_stx *stx = owner_of(fid, struct smr_stx, fid.fid);
	int err = smr_member_check_pair(&ep->member, &stx->member);

	if (err)
		return err;
	if (ep->has_stx)
		return smr_refuse(-FI_EINVAL,
				  "an endpoint has one transmit context");
	ep->has_stx = true;
	return 0;
}

static struct smr_shared_rx *shared_rx_of(struct fid *fid)
{
	return owner_of(smr_ep_fid_at(fid)->ctx, struct smr_shared_rx, ctx);
}

int smr_shared_rx_bind(struct smr_ep *ep, struct fid *fid)
{
	struct smr_shared_rx *shared_rx = shared_rx_of(fid);
	int err = smr_member_check_pair(&ep->member, &shared_rx->member);

	if (err)
		return err;
	if (ep->shared_rx)
		return smr_refuse(-FI_EINVAL,
				  "an endpoint has one receive context");
	ep->shared_rx = shared_rx;
	ep->ctx.srx = shared_rx->ctx.srx;
	ep->ep_fid.directions &= ~FI_RECV;
	smr_lock_merge(shared_rx->ctx.lock, ep->ctx.lock);
	smr_ref_get(&shared_rx->member.refs);
	return 0;
}

/* Completions with no message, as from fi_cancel, go to the oldest endpoint. */
static void use_oldest_ep(struct smr_shared_rx *shared_rx)
{
	struct smr_ep *oldest;

	shared_rx->ctx.rx_cq = NULL;
	shared_rx->ctx.counters[SMR_CNTR_TYPE_RECV] = NULL;
	if (dlist_empty(&shared_rx->endpoints))
		return;
	oldest = dlist_first(&shared_rx->endpoints, struct smr_ep,
			     shared_rx_entry);
	shared_rx->ctx.rx_cq = oldest->ctx.rx_cq;
	shared_rx->ctx.counters[SMR_CNTR_TYPE_RECV] =
		oldest->ctx.counters[SMR_CNTR_TYPE_RECV];
}

void smr_shared_rx_join(struct smr_ep *ep)
{
	struct smr_shared_rx *shared_rx = ep->shared_rx;
	struct smr_lock *held = smr_lock(shared_rx->ctx.lock);
	bool first = dlist_empty(&shared_rx->endpoints) ||
		     shared_rx->endpoints.next == &ep->shared_rx_entry;

	if (dlist_empty(&ep->shared_rx_entry))
		dlist_append(&shared_rx->endpoints, &ep->shared_rx_entry);
	use_oldest_ep(shared_rx);
	/* Any endpoint may fill a receive, so all must allow the fast path. */
	if (!ep->ctx.plain_recvs)
		smr_recv_disable_fastpath(&shared_rx->ctx);
	smr_unlock(held);
	if (first && ep->rx_cq &&
	    shared_rx->ep_fid.rx.forced != ep->ep_fid.rx.forced) {
		shared_rx->ep_fid.rx.forced = ep->ep_fid.rx.forced;
		smr_ep_fid_configure(&shared_rx->ep_fid);
		smr_aliases_follow(&shared_rx->ep_fid);
	}
}

void smr_shared_rx_leave(struct smr_ep *ep)
{
	struct smr_lock *held = smr_lock(ep->shared_rx->ctx.lock);

	dlist_detach(&ep->shared_rx_entry);
	use_oldest_ep(ep->shared_rx);
	smr_unlock(held);
}

void smr_shared_ctx_release(struct smr_ep *ep)
{
	if (ep->shared_rx)
		smr_ref_put(&ep->shared_rx->member.refs);
}

static int shared_rx_close(struct fid *fid)
{
	struct smr_shared_rx *shared_rx = shared_rx_of(fid);
	int err = smr_aliases_check_none(&shared_rx->ep_fid);

	if (!err)
		err = smr_member_leave(&shared_rx->member,
				       "shared receive context");
	if (err || smr_member_is_inherited(&shared_rx->member))
		return err;
	shared_rx->ctx.state = SMR_EP_CTX_NEW;
	smr_ep_ctx_destroy(&shared_rx->ctx);
	free(shared_rx);
	return 0;
}

static int shared_rx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return smr_refuse(-FI_EINVAL, "a shared receive context reports to the "
				      "queues of its endpoints: bind those");
}

static int shared_rx_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ?
		       0 :
		       smr_ep_fid_control(smr_ep_fid_at(fid), command, arg);
}

static struct fi_ops shared_rx_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = shared_rx_close,
	.bind = shared_rx_bind,
	.control = shared_rx_control,
	.ops_open = smr_no_ops_open,
};

static struct fi_ops_cm shared_rx_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = smr_no_setname,
	.getname = smr_no_getname,
	SMR_NO_CONNECTIONS,
};

int smr_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		       struct fid_ep **out, void *context)
{
	struct fi_info info = {.rx_attr = attr};
	int err = smr_info_check_endpoint(&info);
	struct smr_shared_rx *shared_rx;

	if (err)
		return err;
	shared_rx = smr_calloc_lines(sizeof(*shared_rx));
	if (!shared_rx)
		return smr_out_of_memory("a shared context");
	err = smr_ep_init_ctx(&shared_rx->ctx, &shared_rx->member, domain,
			      &info);
	if (err) {
		free(shared_rx);
		return err;
	}
	shared_rx->ctx.state = SMR_EP_CTX_OPEN;
	shared_rx->ctx.plain_recvs = true;
	dlist_init(&shared_rx->endpoints);
	smr_ep_fid_init(&shared_rx->ep_fid, &shared_rx->ctx, FI_RECV, &info);
	smr_fid_init(&shared_rx->ep_fid.fid.fid, FI_CLASS_SRX_CTX,
		     &shared_rx_fid_ops, context);
	shared_rx->ep_fid.fid.cm = &shared_rx_cm_ops;
	shared_rx->ep_fid.rx.forced = FI_COMPLETION;
	smr_ep_fid_configure(&shared_rx->ep_fid);
	*out = &shared_rx->ep_fid.fid;
	return 0;
}
