/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep.h"

#include "api/addr.h"
#include "api/transports.h"
#include "core/lifecycle.h"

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

	if (ep->ctx.state != SMR_EP_CTX_NEW) {
		SMR_WARN(EP_CTRL, "call fi_setname before fi_enable\n");
		return -FI_EOPBADSTATE;
	}
	/* Port 0 asks for any free port, but the bare prefix is an error. */
	err = smr_format_is_socket(ep->addr_format) ?
		      smr_addr_read(ep->addr_format, buf, len, &addr) :
		      smr_addr_read_peer(ep->addr_format, buf, len, &addr);
	if (!err)
		err = smr_addr_claim(ep->addr_format, &addr, &ep->ctx.listener);
	if (err)
		return err;
	/* Other machines know an endpoint only by the route that it was given.
	 */
	if (!smr_name_equal(&addr.name, &ep->addr.name) ||
	    !ep->addr.route.mark) {
		smr_transports_drop_network(&ep->ctx);
		ep->addr =
			(struct smr_addr){.name = addr.name, .host = addr.host};
	}
	return 0;
}

int smr_ep_init_ctx(struct smr_ep_ctx *ctx, struct smr_member *member,
		    struct fid_domain *domain, const struct fi_info *info)
{
	size_t rx_size = info->rx_attr ? info->rx_attr->size : 0;
	int err = smr_member_join(member,
				  owner_of(domain, struct smr_domain, fid));
	struct smr_name name;

	if (err)
		return err;
	smr_name_generate(&name);
	if (!smr_size_is_chosen(rx_size, &smr_settings.rx_size))
		rx_size = 0;
	else if (!rx_size)
		rx_size = smr_settings.rx_size;
	err = smr_ep_ctx_init(ctx, &name, rx_size,
			      member->domain->model.locking);
	if (err) {
		smr_member_leave(member, "endpoint");
		return err;
	}
	ctx->config.inject_size = smr_settings.inject_size;
	ctx->hmem = smr_domain_hmem(member->domain);
	return 0;
}
