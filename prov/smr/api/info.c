/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo: whether smr answers at all, and with which addresses. */
#include "api/info.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/compat.h"
#include "api/info_offer.h"
#include "api/node.h"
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

/* Merely installing the plugin must not capture a job that spans machines. */
static bool is_selected(const struct fi_info *hints)
{
	uint64_t caps = hints ? hints->caps : 0;

	if (hints && hints->domain_attr)
		caps |= hints->domain_attr->caps;
	if (caps & FI_LOCAL_COMM && !(caps & FI_REMOTE_COMM))
		return true;
	if (!is_named(hints)) {
		SMR_INFO(CORE, "smr reaches only this machine, so it answers "
			       "only when chosen: set FI_PROVIDER=smr, or ask "
			       "for FI_LOCAL_COMM without FI_REMOTE_COMM\n");
		return false;
	}
	if (hints && hints->caps & FI_REMOTE_COMM)
		SMR_INFO(CORE,
			 "ignoring FI_REMOTE_COMM, as smr was chosen by "
			 "name: peers on other machines will be refused\n");
	return true;
}

/* An address in an info may be absent or bare, which both name nobody. */
static int address_read(const void *addr, size_t len, struct smr_name *name)
{
	if (addr && (strnlen(addr, len) != SMR_NAME_PREFIX_LEN ||
		     memcmp(addr, SMR_NAME_PREFIX, SMR_NAME_PREFIX_LEN)))
		return smr_name_parse(name, addr, len);
	*name = smr_name_any;
	return 0;
}

static int address_attach(const struct smr_name *name, void **addr, size_t *len)
{
	*addr = malloc(sizeof(*name));
	if (!*addr)
		return -FI_ENOMEM;
	memcpy(*addr, name, sizeof(*name));
	*len = sizeof(*name);
	return 0;
}

/* The node and service name one end, and the hints may name the other. */
static int info_set_addresses(struct fi_info *info, const char *node,
			      const char *service, uint64_t flags,
			      const struct fi_info *hints)
{
	struct smr_name src = smr_name_any, dest = smr_name_any;
	struct smr_name *given = NULL;
	int ret = 0;

	if (node || service) {
		given = flags & FI_SOURCE ? &src : &dest;
		ret = smr_node_resolve(node, service, given);
	}
	if (!ret && hints && given != &src)
		ret = address_read(hints->src_addr, hints->src_addrlen, &src);
	if (!ret && hints && given != &dest)
		ret = address_read(hints->dest_addr, hints->dest_addrlen,
				   &dest);
	if (ret)
		return -FI_ENODATA;

	ret = address_attach(&src, &info->src_addr, &info->src_addrlen);
	if (ret || smr_name_equal(&dest, &smr_name_any))
		return ret;
	return address_attach(&dest, &info->dest_addr, &info->dest_addrlen);
}

int smr_getinfo(uint32_t version, const char *node, const char *service,
		uint64_t flags, const struct fi_info *hints,
		struct fi_info **out)
{
	struct fi_info *info;
	int ret;

	if (flags & SMR_GETINFO_LAYERING || !is_selected(hints))
		return -FI_ENODATA;
	ret = smr_settings_load();
	if (ret)
		return ret;
	/* MPICH surveys the providers with version 0.0, then asks again. */
	if ((version && !smr_info_fits_api(version, FI_LOG_INFO)) ||
	    !smr_info_fits(hints, version, FI_LOG_INFO))
		return -FI_ENODATA;

	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	ret = smr_offer_narrow(info, hints, version);
	if (!ret)
		ret = info_set_addresses(info, node, service, flags, hints);
	if (ret)
		fi_freeinfo(info);
	else
		*out = info;
	return ret;
}

int smr_info_source(const struct fi_info *info, struct smr_name *name)
{
	int ret = address_read(info->src_addr, info->src_addrlen, name);

	if (!ret && smr_name_equal(name, &smr_name_any))
		smr_name_generate(name);
	return ret;
}
