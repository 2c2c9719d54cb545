/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep_open.h"

#include <stdlib.h>

#include "api/addr.h"
#include "api/alias.h"
#include "api/cm.h"
#include "api/ep_bind.h"
#include "api/info.h"
#include "api/info_check.h"
#include "api/info_offer.h"
#include "api/journal.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/shared_ctx.h"
#include "api/transports.h"
#include "base/route.h"
#include "core/lifecycle.h"
#include "core/mpich.h"
#include "journal/hooks.h"

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct smr_ep_fid *ep_fid = smr_ep_fid_at(fid);

	return command == FI_ENABLE ? smr_ep_enable(ep_fid) :
				      smr_ep_fid_control(ep_fid, command, arg);
}

static int ep_close(struct fid *fid)
{
	struct smr_ep *ep = smr_ep_of(fid);
	bool inherited = smr_member_is_inherited(&ep->member);
	int err = smr_aliases_check_none(&ep->ep_fid);

	if (err)
		return err;
	if (!inherited) {
		smr_ep_detach(ep);
		if (ep->cm)
			smr_cm_stop(ep);
		if (ep->shared_rx)
			smr_shared_rx_leave(ep);
		smr_ep_ctx_destroy(&ep->ctx);
		smr_journal_close(&ep->ctx);
		if (ep->cm)
			smr_cm_close(ep->cm);
	}
	smr_ep_release_bindings(ep);
	smr_member_leave(&ep->member, "endpoint");
	/* In a forked child, inherited queues still point to the ep_ctx. */
	if (!inherited)
		free(ep);
	return 0;
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = smr_ep_bind,
	.control = ep_control,
	.ops_open = smr_journal_ops_open,
};

static struct fi_ops_cm ep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = smr_ep_setname,
	.getname = smr_ep_getname,
	SMR_NO_CONNECTIONS,
};

static void configure(struct smr_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr *tx = info->tx_attr;
	struct smr_ep_ctx_config *config = &ep->ctx.config;
	uint64_t caps = smr_info_caps(info->caps);

	ep->caps = caps;
	ep->type = smr_info_ep_type(info);
	ep->addr_format = info->addr_format ?
				  info->addr_format :
				  ep->member.domain->model.addr_format;
	ep->addr.name = ep->ctx.listener.name;
	dlist_init(&ep->shared_rx_entry);
	config->tx_size = tx && tx->size ? tx->size : smr_settings.tx_size;
	config->caps_sends =
		smr_size_is_chosen(config->tx_size, &smr_settings.tx_size);
	config->order = tx ? tx->msg_order : 0;
	config->serves_mpich =
		info->ep_attr &&
		smr_mpich_owns_tag_format(info->ep_attr->mem_tag_format);
	config->connected = ep->type == FI_EP_MSG;
	config->datagrams = ep->type == FI_EP_DGRAM;
	if (!config->connected) {
		config->directed = caps & FI_DIRECTED_RECV;
		config->reports_source = caps & FI_SOURCE;
		config->reports_unknown_source = caps & FI_SOURCE_ERR;
	}
	ep->ctx.keys = &ep->member.domain->keys;
	smr_ep_fid_init(&ep->ep_fid, &ep->ctx, FI_TRANSMIT | FI_RECV, info);
	smr_fid_init(&ep->ep_fid.fid.fid, FI_CLASS_EP, &ep_fid_ops, NULL);
	ep->ep_fid.fid.cm = config->connected ? &smr_cm_ops : &ep_cm_ops;
	ep->ep_fid.ep = ep;
	smr_ep_fid_configure(&ep->ep_fid);
}

int smr_ep_create(struct fid_domain *domain, const struct fi_info *info,
		  struct smr_ep **out)
{
	struct smr_ep *ep = smr_calloc_lines(sizeof(*ep));
	int err;

	if (!ep)
		return smr_out_of_memory("an endpoint");
	err = smr_ep_init_ctx(&ep->ctx, &ep->member, domain, info);
	if (err) {
		free(ep);
		return err;
	}
	configure(ep, info);
	err = smr_transports_create(&ep->ctx);
	if (err)
		ep_close(&ep->ep_fid.fid.fid);
	else
		*out = ep;
	return err;
}

/* fi_enable binds a chosen name. Port 0 is bound now, for fi_getname. */
static int take_source(struct smr_ep *ep, const struct fi_info *info)
{
	struct smr_listener *listener = &ep->ctx.listener;
	struct smr_addr addr;
	int err = smr_addr_read(ep->addr_format, info->src_addr,
				info->src_addrlen, &addr);

	if (err)
		return err;
	if (!smr_addr_is_any(&addr))
		listener->name = addr.name;
	else if (smr_format_is_socket(ep->addr_format))
		err = smr_addr_claim(ep->addr_format, &addr, listener);
	ep->addr = (struct smr_addr){.name = listener->name, .host = addr.host};
	return err;
}

/* The carrier opens now, since fi_getname must already give its address. */
static int join_network(struct smr_ep *ep)
{
	int err = smr_transports_add_network(&ep->ctx, &ep->addr.route);

	if (err)
		return err;
	smr_route_name(&ep->addr.route, &ep->addr.name);
	ep->ctx.listener.name = ep->addr.name;
	return 0;
}

int smr_ep_open(struct fid_domain *domain, struct fi_info *info,
		struct fid_ep **out, void *context)
{
	int err = smr_info_check_endpoint(info);
	struct smr_ep *ep;

	if (!err)
		err = smr_ep_create(domain, info, &ep);
	if (err)
		return err;
	if (ep->type != FI_EP_MSG || !info->handle)
		err = take_source(ep, info);
	if (!err && !ep->addr_format && smr_info_may_be_remote(info, ep->type))
		err = join_network(ep);
	if (!err && ep->type == FI_EP_MSG)
		err = smr_cm_open(ep, info->handle);
	if (err) {
		ep_close(&ep->ep_fid.fid.fid);
		return err;
	}
	ep->ep_fid.fid.fid.context = context;
	*out = &ep->ep_fid.fid;
	return 0;
}
