/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint is bound to. */
#include "api/ep.h"

#include "api/object.h"
#include "base/log.h"

#define WAITERS_MAX (3 + SMR_TALLY_COUNT)

static const uint64_t tally_flags[SMR_TALLY_COUNT] = {
	[SMR_TALLY_SEND] = FI_SEND,
	[SMR_TALLY_RECV] = FI_RECV,
	[SMR_TALLY_READ] = FI_READ,
	[SMR_TALLY_WRITE] = FI_WRITE,
	[SMR_TALLY_REMOTE_READ] = FI_REMOTE_READ,
	[SMR_TALLY_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static int refuse(int err, const char *reason)
{
	SMR_WARN(EP_CTRL, "%s\n", reason);
	return err;
}

static int bind_av(struct smr_ep *ep, struct smr_av *av)
{
	if (ep->av)
		return refuse(-FI_EINVAL, "an endpoint has one address vector");
	if (av->domain != ep->member.domain)
		return refuse(-FI_EDOMAIN,
			      "the address vector is another domain's");
	ep->av = av;
	ep->port.map.table = &av->table;
	smr_ref_get(&av->refs);
	return 0;
}

static int bind_eq(struct smr_ep *ep, struct smr_eq *eq)
{
	if (ep->eq)
		return refuse(-FI_EINVAL, "an endpoint has one event queue");
	ep->eq = eq;
	smr_ref_get(&eq->refs);
	return 0;
}

static int bind_cq(struct smr_ep *ep, struct smr_cq *cq, uint64_t flags)
{
	uint64_t forced = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	int err = smr_member_check_pair(&ep->member, &cq->member);

	if (err)
		return err;
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return refuse(-FI_EBADFLAGS, "bind a completion queue with "
					     "FI_TRANSMIT, FI_RECV or both");
	if ((flags & FI_TRANSMIT && ep->tx_cq) ||
	    (flags & FI_RECV && ep->rx_cq))
		return refuse(-FI_EINVAL,
			      "each direction has one completion queue");
	if (flags & FI_TRANSMIT) {
		ep->tx_cq = cq;
		ep->port.tx_cq = &cq->queue;
		ep->handle.tx.forced = forced;
		smr_ref_get(&cq->member.refs);
	}
	if (flags & FI_RECV) {
		ep->rx_cq = cq;
		ep->port.rx_cq = &cq->queue;
		ep->handle.rx.forced = forced;
		smr_ref_get(&cq->member.refs);
	}
	smr_guard_merge(cq->guard, ep->port.guard);
	return 0;
}

static int bind_cntr(struct smr_ep *ep, struct smr_cntr *cntr, uint64_t flags)
{
	int err = smr_member_check_pair(&ep->member, &cntr->member);
	uint64_t unknown = flags;

	if (err)
		return err;
	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++) {
		if (flags & tally_flags[tally] && ep->cntrs[tally])
			return refuse(-FI_EINVAL,
				      "each direction has one counter");
		unknown &= ~tally_flags[tally];
	}
	if (unknown)
		return refuse(-FI_EBADFLAGS,
			      "bind a counter with direction flags");
	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++) {
		if (!(flags & tally_flags[tally]))
			continue;
		ep->cntrs[tally] = cntr;
		ep->port.counters[tally] = &cntr->counter;
		smr_ref_get(&cntr->member.refs);
	}
	return 0;
}

int smr_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_ep *ep = smr_ep_of(fid);

	if (ep->port.state != SMR_PORT_NEW)
		return refuse(-FI_EOPBADSTATE, "bind before fi_enable");
	switch (other ? other->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_AV:
		return bind_av(ep, owner_of(other, struct smr_av, fid.fid));
	case FI_CLASS_EQ:
		return bind_eq(ep, owner_of(other, struct smr_eq, fid.fid));
	case FI_CLASS_CQ:
		return bind_cq(ep, owner_of(other, struct smr_cq, fid.fid),
			       flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, owner_of(other, struct smr_cntr, fid.fid),
				 flags);
	default:
		return refuse(-FI_EINVAL, "an endpoint binds to an address "
					  "vector, queues and counters");
	}
}

/* An endpoint that uses one direction need not bind anything for the other. */
int smr_ep_check_bindings(const struct smr_ep *ep)
{
	bool reports = ep->tx_cq || ep->rx_cq;

	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++)
		reports |= !!ep->cntrs[tally];
	if (!ep->av)
		return refuse(-FI_ENOAV,
			      "bind an address vector before fi_enable");
	if (!reports && ep->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE))
		return refuse(-FI_ENOCQ,
			      "bind a completion queue before fi_enable");
	return 0;
}

void smr_ep_release_bindings(struct smr_ep *ep)
{
	if (ep->av)
		smr_ref_put(&ep->av->refs);
	if (ep->eq)
		smr_ref_put(&ep->eq->refs);
	if (ep->tx_cq)
		smr_ref_put(&ep->tx_cq->member.refs);
	if (ep->rx_cq)
		smr_ref_put(&ep->rx_cq->member.refs);
	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++)
		if (ep->cntrs[tally])
			smr_ref_put(&ep->cntrs[tally]->member.refs);
}

static size_t list_waiters(struct smr_ep *ep, struct smr_waiter **waiters)
{
	size_t count = 0;

	waiters[count++] = &ep->member.domain->ports;
	if (ep->tx_cq)
		waiters[count++] = &ep->tx_cq->waiter;
	if (ep->rx_cq)
		waiters[count++] = &ep->rx_cq->waiter;
	for (int tally = 0; tally < SMR_TALLY_COUNT; tally++)
		if (ep->cntrs[tally])
			waiters[count++] = &ep->cntrs[tally]->waiter;
	return count;
}

int smr_ep_attach(struct smr_ep *ep)
{
	struct smr_waiter *waiters[WAITERS_MAX];
	size_t count = list_waiters(ep, waiters);
	int err = 0;

	for (size_t i = 0; i < count && !err; i++)
		err = smr_waiter_add(waiters[i], &ep->port);
	return err;
}

void smr_ep_detach(struct smr_ep *ep)
{
	struct smr_waiter *waiters[WAITERS_MAX];
	size_t count = list_waiters(ep, waiters);

	for (size_t i = 0; i < count; i++)
		smr_waiter_remove(waiters[i], &ep->port);
}
