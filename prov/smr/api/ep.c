/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep.h"

#include <stdlib.h>

#include "api/compat.h"
#include "api/info.h"
#include "api/journal.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "base/settings.h"

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct smr_port *port = &smr_ep_of(fid)->port;
	struct smr_guard *held = smr_lock(port->guard);

	if (port->state == SMR_PORT_OPEN)
		smr_recv_cancel(port, context);
	smr_unlock(held);
	return 0;
}

static int ep_getname(struct fid *fid, void *addr, size_t *len)
{
	size_t room = *len;

	smr_av_copy_name(&smr_ep_of(fid)->port.station.alias, addr, len);
	return room < *len ? -FI_ETOOSMALL : 0;
}

static int ep_setname(struct fid *fid, void *addr, size_t len)
{
	struct smr_port *port = &smr_ep_of(fid)->port;
	struct smr_name name;
	int err;

	if (port->state != SMR_PORT_NEW) {
		SMR_WARN(EP_CTRL, "call fi_setname before fi_enable\n");
		return -FI_EOPBADSTATE;
	}
	err = smr_name_parse(&name, addr, len);
	return err ? err : smr_station_claim(&port->station, &name);
}

/* After a failure to attach, a second call takes up where this one stopped. */
static int enable(struct smr_ep *ep)
{
	int err = smr_member_check_pair(&ep->member, &ep->member);

	if (!err && ep->port.state == SMR_PORT_NEW) {
		err = smr_ep_check_bindings(ep);
		if (!err)
			err = smr_port_open(&ep->port);
		if (!err)
			smr_handle_configure(&ep->handle);
	}
	return err ? err : smr_ep_attach(ep);
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	switch (command) {
	case FI_ENABLE:
		return enable(smr_ep_of(fid));
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return smr_handle_control(&smr_ep_of(fid)->handle, command,
					  arg);
	default:
		return -FI_ENOSYS;
	}
}

static int ep_close(struct fid *fid)
{
	struct smr_ep *ep = smr_ep_of(fid);
	bool inherited = smr_member_is_inherited(&ep->member);

	if (!inherited) {
		smr_ep_detach(ep);
		smr_port_destroy(&ep->port);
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

static SMR_WITH_SPARE(fi_ops_ep) ep_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = ep_cancel,
		.getopt = smr_ep_getopt,
		.setopt = smr_ep_setopt,
		SMR_NO_EP_CONTEXTS},
	.spare = smr_no_spare,
};

static struct fi_ops_cm ep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = ep_setname,
	.getname = ep_getname,
	SMR_NO_CONNECTIONS,
};

static void configure(struct smr_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr *tx = info->tx_attr;

	ep->caps = smr_info_caps(info->caps);
	ep->port.config = (struct smr_port_config){
		.tx_size = tx && tx->size ? tx->size : smr_settings.tx_size,
		.inject_size = smr_settings.inject_size,
		.order = tx ? tx->msg_order : 0,
		.directed = ep->caps & FI_DIRECTED_RECV,
		.reports_source = ep->caps & FI_SOURCE,
		.refuses_strangers = ep->caps & FI_SOURCE_ERR,
	};
	ep->port.station.keys = &ep->member.domain->keys;
	ep->handle.port = &ep->port;
	ep->handle.tx.op_flags = tx ? tx->op_flags : 0;
	ep->handle.rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	ep->handle.fid.ops = &ep_ops.ops;
	ep->handle.fid.cm = &ep_cm_ops;
	smr_handle_configure(&ep->handle);
}

static size_t rx_size_of(const struct fi_info *info)
{
	return info->rx_attr && info->rx_attr->size ? info->rx_attr->size :
						      smr_settings.rx_size;
}

int smr_ep_open(struct fid_domain *domain_fid, struct fi_info *info,
		struct fid_ep **out, void *context)
{
	struct smr_domain *domain =
		owner_of(domain_fid, struct smr_domain, fid);
	int err = smr_info_check_endpoint(info);
	struct smr_name name;
	struct smr_ep *ep;

	if (!err)
		err = smr_info_source(info, &name);
	if (err)
		return err;
	ep = smr_calloc_lines(sizeof(*ep));
	if (!ep)
		return smr_out_of_memory("an endpoint");
	err = smr_member_join(&ep->member, domain);
	if (!err) {
		err = smr_port_init(&ep->port, &name, rx_size_of(info),
				    domain->locking);
		if (err)
			smr_member_leave(&ep->member, "endpoint");
	}
	if (err) {
		free(ep);
		return err;
	}
	smr_fid_init(&ep->handle.fid.fid, FI_CLASS_EP, &ep_fid_ops, context);
	configure(ep, info);
	*out = &ep->handle.fid;
	return 0;
}
