/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep_bind.h"

#include "api/alias.h"
#include "api/object.h"
#include "api/shared_ctx.h"
#include "base/log.h"
#include "core/lifecycle.h"
#include "journal/hooks.h"

#define WAITERS_MAX (3 + SMR_CNTR_TYPE_COUNT)

static const uint64_t cntr_type_flags[SMR_CNTR_TYPE_COUNT] = {
	[SMR_CNTR_TYPE_SEND] = FI_SEND,
	[SMR_CNTR_TYPE_RECV] = FI_RECV,
	[SMR_CNTR_TYPE_READ] = FI_READ,
	[SMR_CNTR_TYPE_WRITE] = FI_WRITE,
	[SMR_CNTR_TYPE_REMOTE_READ] = FI_REMOTE_READ,
	[SMR_CNTR_TYPE_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static int bind_av(struct smr_ep *ep, struct smr_av *av)
{
	if (ep->av)
		return smr_refuse(-FI_EINVAL,
				  "an endpoint has one address vector");
	if (av->domain != ep->member.domain)
		return smr_refuse(-FI_EDOMAIN,
				  "the address vector is another domain's");
	ep->av = av;
	if (!ep->cm)
		ep->ctx.map.table = &av->table;
	smr_ref_get(&av->refs);
	return 0;
}

static int bind_eq(struct smr_ep *ep, struct smr_eq *eq)
{
	if (ep->eq)
		return smr_refuse(-FI_EINVAL,
				  "an endpoint has one event queue");
	ep->eq = eq;
	smr_ref_get(&eq->refs);
	return 0;
}

/* A scalable endpoint's context ignores the flags of the other direction. */
static uint64_t reported_by(const struct smr_ep_fid *ep_fid)
{
	return ep_fid == &ep_fid->ep->ep_fid ? FI_TRANSMIT | FI_RECV :
					       ep_fid->directions;
}

static int bind_cq(struct smr_ep_fid *ep_fid, struct smr_cq *cq, uint64_t flags)
{
	struct smr_ep *ep = ep_fid->ep;
	uint64_t forced = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	int err = smr_member_check_pair(&ep->member, &cq->member);
	struct smr_lock *held;

	if (err)
		return err;
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & reported_by(ep_fid)))
		return smr_refuse(-FI_EBADFLAGS,
				  "bind a completion queue with "
				  "FI_TRANSMIT, FI_RECV or both");
	flags &= reported_by(ep_fid);
	if ((flags & FI_TRANSMIT && ep->tx_cq) ||
	    (flags & FI_RECV && ep->rx_cq))
		return smr_refuse(-FI_EINVAL,
				  "each direction has one completion queue");
	smr_lock_merge(cq->lock, ep->ctx.lock);
	held = smr_lock(ep->ctx.lock);
	if (flags & FI_TRANSMIT) {
		ep->tx_cq = cq;
		ep->ctx.tx_cq = &cq->queue;
		ep_fid->tx.forced = forced;
		smr_ref_get(&cq->member.refs);
	}
	if (flags & FI_RECV) {
		ep->rx_cq = cq;
		ep->ctx.rx_cq = &cq->queue;
		ep_fid->rx.forced = forced;
		smr_ref_get(&cq->member.refs);
	}
	smr_unlock(held);
	return 0;
}

static int bind_cntr(struct smr_ep_fid *ep_fid, struct smr_cntr *cntr,
		     uint64_t flags)
{
	struct smr_ep *ep = ep_fid->ep;
	int err = smr_member_check_pair(&ep->member, &cntr->member);
	uint64_t unknown = flags;
	struct smr_lock *held;

	if (err)
		return err;
	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++) {
		if (!(smr_cntr_type_direction(cntr_type) & reported_by(ep_fid)))
			flags &= ~cntr_type_flags[cntr_type];
		if (flags & cntr_type_flags[cntr_type] && ep->cntrs[cntr_type])
			return smr_refuse(-FI_EINVAL,
					  "each direction has one counter");
		unknown &= ~cntr_type_flags[cntr_type];
	}
	if (unknown)
		return smr_refuse(-FI_EBADFLAGS,
				  "bind a counter with direction flags");
	held = smr_lock(ep->ctx.lock);
	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++) {
		if (!(flags & cntr_type_flags[cntr_type]))
			continue;
		ep->cntrs[cntr_type] = cntr;
		ep->ctx.counters[cntr_type] = &cntr->counter;
		smr_ref_get(&cntr->member.refs);
	}
	smr_unlock(held);
	return 0;
}

static int bind_any(struct smr_ep_fid *ep_fid, struct fid *other,
		    uint64_t flags)
{
	struct smr_ep *ep = ep_fid->ep;

	switch (other ? other->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_AV:
		return bind_av(ep, owner_of(other, struct smr_av, fid.fid));
	case FI_CLASS_EQ:
		return bind_eq(ep, owner_of(other, struct smr_eq, fid.fid));
	case FI_CLASS_CQ:
		return bind_cq(ep_fid, owner_of(other, struct smr_cq, fid.fid),
			       flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep_fid,
				 owner_of(other, struct smr_cntr, fid.fid),
				 flags);
	case FI_CLASS_STX_CTX:
	case FI_CLASS_SRX_CTX:
		if (ep_fid != &ep->ep_fid)
			return smr_refuse(-FI_EINVAL, "a scalable endpoint has "
						      "contexts of its own");
		return other->fclass == FI_CLASS_STX_CTX ?
			       smr_stx_bind(ep, other) :
			       smr_shared_rx_bind(ep, other);
	default:
		return smr_refuse(-FI_EINVAL, "an endpoint binds to an address "
					      "vector, queues, counters and "
					      "shared contexts");
	}
}

static size_t list_waiters(struct smr_ep *ep, struct smr_waiter **waiters)
{
	size_t count = 0;

	waiters[count++] = &ep->member.domain->ctxs;
	if (ep->tx_cq)
		waiters[count++] = &ep->tx_cq->waiter;
	if (ep->rx_cq)
		waiters[count++] = &ep->rx_cq->waiter;
	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++)
		if (ep->cntrs[cntr_type])
			waiters[count++] = &ep->cntrs[cntr_type]->waiter;
	return count;
}

/* Makes the bound queues and counters, and the domain, progress the ep_ctx. */
static int attach(struct smr_ep *ep)
{
	struct smr_waiter *waiters[WAITERS_MAX];
	size_t count = list_waiters(ep, waiters);
	int err = 0;

	for (size_t i = 0; i < count && !err; i++)
		err = smr_waiter_add(waiters[i], &ep->ctx);
	return err;
}

/* Makes an enabled endpoint use the counter that was just bound. */
static int follow_binding(struct smr_ep_fid *ep_fid)
{
	struct smr_ep *ep = ep_fid->ep;
	struct smr_lock *held = smr_lock(ep->ctx.lock);

	smr_ep_ctx_update_bindings(&ep->ctx);
	smr_unlock(held);
	if (ep->shared_rx)
		smr_shared_rx_join(ep);
	smr_ep_fid_configure(ep_fid);
	smr_aliases_follow(ep_fid);
	return attach(ep);
}

/* fi_endpoint(3) says to bind before fi_enable; Sandia OpenSHMEM does not. */
int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_at(fid);
	int err;

	if (!smr_ep_fid_is_enabled(ep_fid))
		return bind_any(ep_fid, other, flags);
	if (!other || (other->fclass != FI_CLASS_CNTR &&
		       other->fclass != FI_CLASS_STX_CTX))
		return smr_refuse(-FI_EOPBADSTATE,
				  "after fi_enable, only a counter or a shared "
				  "transmit context can be bound");
	err = bind_any(ep_fid, other, flags);
	return err ? err : follow_binding(ep_fid);
}

/* An endpoint that uses one direction need not bind anything for the other. */
static int check_bindings(const struct smr_ep *ep)
{
	bool reports = ep->tx_cq || ep->rx_cq;

	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++)
		reports |= !!ep->cntrs[cntr_type];
	if (!ep->av && !ep->cm)
		return smr_refuse(-FI_ENOAV,
				  "bind an address vector before fi_enable");
	if (!reports && ep->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE))
		return smr_refuse(-FI_ENOCQ,
				  "bind a completion queue before fi_enable");
	return 0;
}

static void release_reporters(struct smr_ep *ep, uint64_t direction)
{
	struct smr_cq **cq = direction == FI_RECV ? &ep->rx_cq : &ep->tx_cq;

	if (*cq)
		smr_ref_put(&(*cq)->member.refs);
	*cq = NULL;
	for (int cntr_type = 0; cntr_type < SMR_CNTR_TYPE_COUNT; cntr_type++) {
		if (!ep->cntrs[cntr_type] ||
		    smr_cntr_type_direction(cntr_type) != direction)
			continue;
		smr_ref_put(&ep->cntrs[cntr_type]->member.refs);
		ep->cntrs[cntr_type] = NULL;
	}
}

void smr_ep_release_bindings(struct smr_ep *ep)
{
	if (ep->av)
		smr_ref_put(&ep->av->refs);
	if (ep->eq)
		smr_ref_put(&ep->eq->refs);
	release_reporters(ep, FI_TRANSMIT);
	release_reporters(ep, FI_RECV);
	smr_shared_ctx_release(ep);
}

void smr_ep_detach(struct smr_ep *ep)
{
	struct smr_waiter *waiters[WAITERS_MAX];
	size_t count = list_waiters(ep, waiters);

	for (size_t i = 0; i < count; i++)
		smr_waiter_remove(waiters[i], &ep->ctx);
}

static void leave_unless_kept(struct smr_ep *ep, struct smr_waiter *waiter)
{
	struct smr_waiter *kept[WAITERS_MAX];

	for (size_t i = list_waiters(ep, kept); i--;)
		if (kept[i] == waiter)
			return;
	smr_waiter_remove(waiter, &ep->ctx);
}

void smr_ep_close_direction(struct smr_ep *ep, uint64_t direction)
{
	struct smr_waiter *waiters[WAITERS_MAX];
	size_t count = list_waiters(ep, waiters);
	struct smr_lock *held;

	release_reporters(ep, direction);
	if (smr_member_is_inherited(&ep->member))
		return;
	held = smr_lock(ep->ctx.lock);
	smr_ep_ctx_close_direction(&ep->ctx, direction);
	smr_unlock(held);
	for (size_t i = 0; i < count; i++)
		leave_unless_kept(ep, waiters[i]);
}

/* In a scalable endpoint, the other direction may have opened the ep_ctx. */
static int open_ctx(struct smr_ep *ep)
{
	int err = check_bindings(ep);
	struct smr_lock *held;

	if (err)
		return err;
	if (ep->ctx.state == SMR_EP_CTX_NEW) {
		err = smr_journal_open_ctx(&ep->ctx);
		if (!err && ep->shared_rx)
			smr_shared_rx_join(ep);
		return err;
	}
	held = smr_lock(ep->ctx.lock);
	smr_ep_ctx_update_bindings(&ep->ctx);
	smr_unlock(held);
	return 0;
}

/* If attaching fails, a second call resumes where this one stopped. */
int smr_ep_enable(struct smr_ep_fid *ep_fid)
{
	struct smr_ep *ep = ep_fid->ep;
	int err = smr_member_check_pair(&ep->member, &ep->member);

	if (!err && !smr_ep_fid_is_enabled(ep_fid)) {
		err = open_ctx(ep);
		if (err)
			return err;
		ep_fid->is_disabled = false;
		smr_ep_fid_configure(ep_fid);
		smr_aliases_follow(ep_fid);
	}
	return err ? err : attach(ep);
}
