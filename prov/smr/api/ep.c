/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep.h"

#include <stdlib.h>

#include "api/addr.h"
#include "api/alias.h"
#include "api/cm.h"
#include "api/info.h"
#include "api/journal.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/shared_ctx.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/mpich.h"

int smr_ep_getname(struct fid *fid, void *addr, size_t *len)
{
	struct smr_ep *ep = smr_ep_of(fid);

	return smr_addr_write(ep->addr_format, &ep->addr, addr, len);
}

int smr_ep_setname(struct fid *fid, void *buf, size_t len)
{
	struct smr_ep *ep = smr_ep_of(fid);
	struct smr_addr addr;
	int err;

	if (ep->port.state != SMR_PORT_NEW) {
		SMR_WARN(EP_CTRL, "call fi_setname before fi_enable\n");
		return -FI_EOPBADSTATE;
	}
	/* Port 0 asks for any port, but the bare prefix is a mistake. */
	err = smr_format_is_socket(ep->addr_format) ?
		      smr_addr_read(ep->addr_format, buf, len, &addr) :
		      smr_addr_read_peer(ep->addr_format, buf, len, &addr);
	if (!err)
		err = smr_addr_claim(ep->addr_format, &addr, &ep->port.station);
	if (!err)
		ep->addr = addr;
	return err;
}

/* The other context of a lane may have opened the port, and be using it. */
static int open_port(struct smr_ep *ep)
{
	int err = smr_ep_check_bindings(ep);
	struct smr_guard *held;

	if (err)
		return err;
	if (ep->port.state == SMR_PORT_NEW) {
		err = smr_port_open(&ep->port);
		if (!err && ep->srx)
			smr_srx_join(ep);
		return err;
	}
	held = smr_lock(ep->port.guard);
	smr_port_review_reporters(&ep->port);
	smr_unlock(held);
	return 0;
}

/* After a failure to attach, a second call takes up where this one stopped. */
int smr_ep_enable(struct smr_handle *handle)
{
	struct smr_ep *ep = handle->ep;
	int err = smr_member_check_pair(&ep->member, &ep->member);

	if (!err && !smr_handle_is_enabled(handle)) {
		err = open_port(ep);
		if (err)
			return err;
		handle->dormant = false;
		smr_handle_configure(handle);
		smr_aliases_follow(handle);
	}
	return err ? err : smr_ep_attach(ep);
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct smr_handle *handle = smr_handle_at(fid);

	return command == FI_ENABLE ? smr_ep_enable(handle) :
				      smr_handle_control(handle, command, arg);
}

static int ep_close(struct fid *fid)
{
	struct smr_ep *ep = smr_ep_of(fid);
	bool inherited = smr_member_is_inherited(&ep->member);
	int err = smr_aliases_check_none(&ep->handle);

	if (err)
		return err;
	if (!inherited) {
		smr_ep_detach(ep);
		if (ep->cm)
			smr_cm_stop(ep);
		if (ep->srx)
			smr_srx_leave(ep);
		smr_port_destroy(&ep->port);
		if (ep->cm)
			smr_cm_close(ep->cm);
	}
	smr_ep_release_bindings(ep);
	smr_member_leave(&ep->member, "endpoint");
	/* Inherited queues still list the port. */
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

/* fi_getinfo has to give a size, but one that nobody chose blocks nothing. */
static bool is_chosen(size_t size, const size_t *setting)
{
	return (size && size != *setting) || smr_setting_is_given(setting);
}

static void configure(struct smr_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr *tx = info->tx_attr;
	struct smr_port_config *config = &ep->port.config;
	uint64_t caps = smr_info_caps(info->caps);

	ep->caps = caps;
	ep->type = smr_info_ep_type(info);
	ep->addr_format = info->addr_format ?
				  info->addr_format :
				  ep->member.domain->model.addr_format;
	ep->addr.name = ep->port.station.name;
	dlist_init(&ep->srx_entry);
	config->tx_size = tx && tx->size ? tx->size : smr_settings.tx_size;
	config->caps_sends = is_chosen(config->tx_size, &smr_settings.tx_size);
	config->order = tx ? tx->msg_order : 0;
	config->serves_mpich =
		info->ep_attr &&
		smr_mpich_owns_tag_format(info->ep_attr->mem_tag_format);
	config->connected = ep->type == FI_EP_MSG;
	config->datagrams = ep->type == FI_EP_DGRAM;
	if (!config->connected) {
		config->directed = caps & FI_DIRECTED_RECV;
		config->reports_source = caps & FI_SOURCE;
		config->refuses_strangers = caps & FI_SOURCE_ERR;
	}
	ep->port.station.keys = &ep->member.domain->keys;
	smr_handle_init(&ep->handle, &ep->port, FI_TRANSMIT | FI_RECV, info);
	smr_fid_init(&ep->handle.fid.fid, FI_CLASS_EP, &ep_fid_ops, NULL);
	ep->handle.fid.cm = config->connected ? &smr_cm_ops : &ep_cm_ops;
	ep->handle.ep = ep;
	smr_handle_configure(&ep->handle);
}

int smr_ep_init_port(struct smr_port *port, struct smr_member *member,
		     struct fid_domain *domain, const struct fi_info *info)
{
	size_t rx_size = info->rx_attr ? info->rx_attr->size : 0;
	int err = smr_member_join(member,
				  owner_of(domain, struct smr_domain, fid));
	struct smr_name name;

	if (err)
		return err;
	smr_name_generate(&name);
	if (!is_chosen(rx_size, &smr_settings.rx_size))
		rx_size = 0;
	else if (!rx_size)
		rx_size = smr_settings.rx_size;
	err = smr_port_init(port, &name, rx_size,
			    member->domain->model.locking);
	if (err)
		smr_member_leave(member, "endpoint");
	else
		port->config.inject_size = smr_settings.inject_size;
	return err;
}

int smr_ep_create(struct fid_domain *domain, const struct fi_info *info,
		  struct smr_ep **out)
{
	struct smr_ep *ep = smr_calloc_lines(sizeof(*ep));
	int err;

	if (!ep)
		return smr_out_of_memory("an endpoint");
	err = smr_ep_init_port(&ep->port, &ep->member, domain, info);
	if (err) {
		free(ep);
		return err;
	}
	configure(ep, info);
	*out = ep;
	return 0;
}

/* A chosen name is claimed by fi_enable; a free port has to be, to be known. */
static int take_source(struct smr_ep *ep, const struct fi_info *info)
{
	struct smr_station *station = &ep->port.station;
	struct smr_addr addr;
	int err = smr_addr_read(ep->addr_format, info->src_addr,
				info->src_addrlen, &addr);

	if (err)
		return err;
	if (!smr_addr_is_any(&addr))
		station->name = station->alias = addr.name;
	else if (smr_format_is_socket(ep->addr_format))
		err = smr_addr_claim(ep->addr_format, &addr, station);
	ep->addr = (struct smr_addr){station->name, addr.host};
	return err;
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
	if (!err && ep->type == FI_EP_MSG)
		err = smr_cm_open(ep, info->handle);
	if (err) {
		ep_close(&ep->handle.fid.fid);
		return err;
	}
	ep->handle.fid.fid.context = context;
	*out = &ep->handle.fid;
	return 0;
}
