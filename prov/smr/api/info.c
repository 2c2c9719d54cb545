/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/info.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/addr.h"
#include "api/compat.h"
#include "api/info_check.h"
#include "api/info_offer.h"
#include "api/instances.h"
#include "api/transports.h"
#include "base/log.h"
#include "base/settings.h"

/* Whether a list such as "tcp,smr" includes smr. A leading ^ excludes. */
static bool list_names_smr(const char *list)
{
	if (!list || *list == '^')
		return false;
	while (*list) {
		size_t len = strcspn(list, ",;");

		if (len == strlen(smr_provider.name) &&
		    !strncasecmp(list, smr_provider.name, len))
			return true;
		list += len + !!list[len];
	}
	return false;
}

static bool is_named(const struct fi_info *hints)
{
	char *filter;

	if (hints && hints->fabric_attr &&
	    list_names_smr(hints->fabric_attr->prov_name))
		return true;
	/* FI_PROVIDER, or the same setting from libfabric's own file. */
	return !fi_param_get_str(NULL, "provider", &filter) &&
	       list_names_smr(filter);
}

static bool asks_only_local(const struct fi_info *hints)
{
	uint64_t caps = hints ? hints->caps : 0;

	if (hints && hints->domain_attr)
		caps |= hints->domain_attr->caps;
	return caps & FI_LOCAL_COMM && !(caps & FI_REMOTE_COMM);
}

/* Merely installing the plugin must not capture a job that spans machines. */
static bool is_selected(const struct fi_info *hints)
{
	if (asks_only_local(hints))
		return true;
	if (!is_named(hints)) {
		SMR_INFO(CORE, "smr answers only when chosen: set "
			       "FI_PROVIDER=smr, or ask "
			       "for FI_LOCAL_COMM without FI_REMOTE_COMM\n");
		return false;
	}
	return true;
}

static bool is_many(size_t contexts)
{
	return contexts > 1 && contexts != FI_SHARED_CONTEXT;
}

/* A route is no string, and has room for the address of only one context. */
static bool rules_out_route(const struct fi_info *info)
{
	const struct fi_domain_attr *domain = info->domain_attr;
	const struct fi_ep_attr *ep = info->ep_attr;
	struct smr_addr source;

	return info->addr_format || asks_only_local(info) ||
	       (ep && (is_many(ep->tx_ctx_cnt) || is_many(ep->rx_ctx_cnt))) ||
	       (domain && (is_many(domain->max_ep_tx_ctx) ||
			   is_many(domain->max_ep_rx_ctx))) ||
	       smr_addr_read(FI_ADDR_STR, info->src_addr, info->src_addrlen,
			     &source) ||
	       !smr_addr_is_any(&source);
}

bool smr_info_may_be_remote(const struct fi_info *info, enum fi_ep_type type)
{
	return type != FI_EP_MSG && !(info && rules_out_route(info)) &&
	       smr_transports_have_carrier();
}

static void offer_network(struct fi_info *info)
{
	info->addr_format = FI_FORMAT_UNSPEC;
	info->caps |= FI_REMOTE_COMM;
	info->domain_attr->max_ep_tx_ctx = 1;
	info->domain_attr->max_ep_rx_ctx = 1;
}

struct ends {
	uint32_t format;
	struct smr_addr src;
	struct smr_addr dest;
};

/* Turns an any-IP format into the addresses' IP version, unless they differ. */
static uint32_t narrow_format(const struct ends *ends)
{
	uint32_t src = ends->src.host.family, dest = ends->dest.host.family;

	if (!smr_format_is_any_ip(ends->format) || (src && dest && src != dest))
		return ends->format;
	return src == AF_INET6 || dest == AF_INET6 ? FI_SOCKADDR_IN6 :
						     FI_SOCKADDR_IN;
}

/* The node and service name one end, and the hints may name the other. */
static int find_ends(struct ends *ends, const char *node, const char *service,
		     uint64_t flags, const struct fi_info *hints)
{
	static const struct fi_info no_hints;
	struct smr_addr *given = NULL;
	int ret = 0;

	hints = hints ? hints : &no_hints;
	ends->format = hints->addr_format ? hints->addr_format : FI_ADDR_STR;
	if (node || service) {
		given = flags & FI_SOURCE ? &ends->src : &ends->dest;
		ret = smr_addr_resolve(ends->format, node, service, given);
	}
	if (!ret && given != &ends->src)
		ret = smr_addr_read(ends->format, hints->src_addr,
				    hints->src_addrlen, &ends->src);
	if (!ret && given != &ends->dest)
		ret = smr_addr_read(ends->format, hints->dest_addr,
				    hints->dest_addrlen, &ends->dest);
	if (!ret)
		ends->format = narrow_format(ends);
	return ret;
}

static int attach_ends(struct fi_info *info, const struct ends *ends)
{
	int ret = smr_addr_attach(ends->format, &ends->src, &info->src_addr,
				  &info->src_addrlen);

	info->addr_format = ends->format;
	if (ret || smr_addr_is_any(&ends->dest))
		return ret;
	return smr_addr_attach(ends->format, &ends->dest, &info->dest_addr,
			       &info->dest_addrlen);
}

/* One info for each type of endpoint that the hints allow, RDM first. */
static int list_answers(struct fi_info **list, const struct fi_info *hints,
			const struct ends *ends, uint32_t version)
{
	static const enum fi_ep_type types[] = {FI_EP_RDM, FI_EP_MSG,
						FI_EP_DGRAM};
	enum fi_ep_type asked =
		hints && hints->ep_attr ? hints->ep_attr->type : FI_EP_UNSPEC;
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(types) && !ret; i++) {
		if (asked && asked != types[i])
			continue;
		*list = fi_allocinfo();
		if (!*list)
			return -FI_ENOMEM;
		ret = smr_offer_narrow(*list, hints, version);
		if (!ret)
			ret = attach_ends(*list, ends);
		if (!ret && smr_addr_is_any(&ends->src) &&
		    smr_info_may_be_remote(hints, types[i]))
			offer_network(*list);
		if (!ret)
			smr_info_name_open_objects(*list, hints);
		(*list)->ep_attr->type = types[i];
		(*list)->handle = hints ? hints->handle : NULL;
		list = &(*list)->next;
	}
	return ret;
}

int smr_getinfo(uint32_t version, const char *node, const char *service,
		uint64_t flags, const struct fi_info *hints,
		struct fi_info **out)
{
	struct fi_info *list = NULL;
	struct ends ends;
	int ret;

	if (flags & SMR_GETINFO_LAYERING || !is_selected(hints))
		return -FI_ENODATA;
	ret = smr_settings_load();
	if (ret)
		return ret;
	/* MPICH surveys the providers with version 0.0, then asks again. */
	if ((version && !smr_info_fits_api(version, FI_LOG_INFO)) ||
	    !smr_info_fits(hints, version, FI_LOG_INFO) ||
	    find_ends(&ends, node, service, flags, hints))
		return -FI_ENODATA;

	ret = list_answers(&list, hints, &ends, version);
	if (ret) {
		fi_freeinfo(list);
		return ret;
	}
	if (hints && hints->caps & ~list->caps & FI_REMOTE_COMM)
		SMR_INFO(CORE,
			 "ignoring FI_REMOTE_COMM, as smr was chosen by "
			 "name: peers on other machines will be refused\n");
	*out = list;
	return 0;
}
