/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds libfabric's own reliable TCP endpoints on loopback, without smr. */
#ifndef FT_NET_TCP_H
#define FT_NET_TCP_H

#include <rdma/fabric.h>
#include <string.h>

/* Lets fi_getinfo see the providers that FI_PROVIDER leaves out. */
#define FT_GETINFO_HIDDEN (1ULL << 60)

static inline struct fi_info *ft_find_on_loopback(const char *name)
{
	struct fi_info *hints = fi_allocinfo(), *list = NULL, *found = NULL;

	hints->caps = FI_MSG | FI_TAGGED;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup(name);
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FT_GETINFO_HIDDEN, hints,
		   &list);
	for (struct fi_info *info = list; info && !found; info = info->next)
		if (!strcmp(info->fabric_attr->prov_name, name) &&
		    !strcmp(info->domain_attr->name, "lo"))
			found = fi_dupinfo(info);
	fi_freeinfo(list);
	fi_freeinfo(hints);
	return found;
}

/* libfabric 1.17 calls the provider "net". Returns NULL if there is none. */
static inline struct fi_info *ft_find_tcp(void)
{
	struct fi_info *info = ft_find_on_loopback("tcp");

	return info ? info : ft_find_on_loopback("net");
}

#endif
