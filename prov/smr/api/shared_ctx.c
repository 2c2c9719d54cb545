/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/shared_ctx.h"

#include <stdlib.h>

#include "api/alias.h"
#include "api/info.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"

/* Each sender has its own rings in any case, so there is nothing to share. */
struct smr_stx {
	struct fid_stx fid;
	struct smr_member member;
};

/*
 * A port without a station: receives are posted to it, and the ports of its
 * endpoints match their messages in its inbox. All have one guard.
 */
struct smr_srx {
	struct smr_handle handle;
	struct smr_port port;
	struct smr_member member;
	struct dlist endpoints; /* that are enabled, under the guard */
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

static struct smr_srx *srx_of(struct fid *fid)
{
	return owner_of(smr_handle_at(fid)->port, struct smr_srx, port);
}

int smr_srx_bind(struct smr_ep *ep, struct fid *fid)
{
	struct smr_srx *srx = srx_of(fid);
	int err = smr_member_check_pair(&ep->member, &srx->member);

	if (err)
		return err;
	if (ep->srx)
		return smr_refuse(-FI_EINVAL,
				  "an endpoint has one receive context");
	ep->srx = srx;
	ep->port.inbox = srx->port.inbox;
	ep->handle.directions &= ~FI_RECV;
	smr_guard_merge(srx->port.guard, ep->port.guard);
	smr_ref_get(&srx->member.refs);
	return 0;
}

/* What ends without a message, such as by fi_cancel, goes to the eldest. */
static void follow_eldest(struct smr_srx *srx)
{
	struct smr_ep *eldest;

	srx->port.rx_cq = NULL;
	srx->port.counters[SMR_TALLY_RECV] = NULL;
	if (dlist_empty(&srx->endpoints))
		return;
	eldest = dlist_first(&srx->endpoints, struct smr_ep, srx_entry);
	srx->port.rx_cq = eldest->port.rx_cq;
	srx->port.counters[SMR_TALLY_RECV] =
		eldest->port.counters[SMR_TALLY_RECV];
}

void smr_srx_join(struct smr_ep *ep)
{
	struct smr_srx *srx = ep->srx;
	struct smr_guard *held = smr_lock(srx->port.guard);
	bool first = dlist_empty(&srx->endpoints) ||
		     srx->endpoints.next == &ep->srx_entry;

	if (dlist_empty(&ep->srx_entry))
		dlist_append(&srx->endpoints, &ep->srx_entry);
	follow_eldest(srx);
	/* Any endpoint may fill a receive, so the quick way must suit them all.
	 */
	if (!ep->port.plain_recvs)
		smr_recv_forgo_quick_path(&srx->port);
	smr_unlock(held);
	if (first && ep->rx_cq &&
	    srx->handle.rx.forced != ep->handle.rx.forced) {
		srx->handle.rx.forced = ep->handle.rx.forced;
		smr_handle_configure(&srx->handle);
		smr_aliases_follow(&srx->handle);
	}
}

void smr_srx_leave(struct smr_ep *ep)
{
	struct smr_guard *held = smr_lock(ep->srx->port.guard);

	dlist_detach(&ep->srx_entry);
	follow_eldest(ep->srx);
	smr_unlock(held);
}

void smr_shared_ctx_release(struct smr_ep *ep)
{
	if (ep->srx)
		smr_ref_put(&ep->srx->member.refs);
}

static int srx_close(struct fid *fid)
{
	struct smr_srx *srx = srx_of(fid);
	int err = smr_aliases_check_none(&srx->handle);

	if (!err)
		err = smr_member_leave(&srx->member, "shared receive context");
	if (err || smr_member_is_inherited(&srx->member))
		return err;
	srx->port.state = SMR_PORT_NEW;
	smr_port_destroy(&srx->port);
	free(srx);
	return 0;
}

static int srx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return smr_refuse(-FI_EINVAL, "a shared receive context reports to the "
				      "queues of its endpoints: bind those");
}

static int srx_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ?
		       0 :
		       smr_handle_control(smr_handle_at(fid), command, arg);
}

static struct fi_ops srx_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = srx_close,
	.bind = srx_bind,
	.control = srx_control,
	.ops_open = smr_no_ops_open,
};

static struct fi_ops_cm srx_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = smr_no_setname,
	.getname = smr_no_getname,
	SMR_NO_CONNECTIONS,
};

int smr_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		 struct fid_ep **out, void *context)
{
	struct fi_info info = {.rx_attr = attr};
	int err = smr_info_check_endpoint(&info);
	struct smr_srx *srx;

	if (err)
		return err;
	srx = smr_calloc_lines(sizeof(*srx));
	if (!srx)
		return smr_out_of_memory("a shared context");
	err = smr_ep_init_port(&srx->port, &srx->member, domain, &info);
	if (err) {
		free(srx);
		return err;
	}
	srx->port.state = SMR_PORT_OPEN;
	srx->port.plain_recvs = true;
	dlist_init(&srx->endpoints);
	smr_handle_init(&srx->handle, &srx->port, FI_RECV, &info);
	smr_fid_init(&srx->handle.fid.fid, FI_CLASS_SRX_CTX, &srx_fid_ops,
		     context);
	srx->handle.fid.cm = &srx_cm_ops;
	srx->handle.rx.forced = FI_COMPLETION;
	smr_handle_configure(&srx->handle);
	*out = &srx->handle.fid;
	return 0;
}
