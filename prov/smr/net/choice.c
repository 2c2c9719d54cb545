/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks libfabric for a carrier, and picks one of its interfaces. */
#include "net/choice.h"

#include <netinet/in.h>
#include <pthread.h>
#include <strings.h>

#include "base/launcher.h"
#include "base/settings.h"
#include "net/packet.h"

/*
 * FI_PROVIDER=smr hides all other providers. This flag of fi_getinfo finds
 * them anyway. It is private to libfabric, and the same in 1.17 to 2.6.
 */
#define GETINFO_HIDDEN (1ULL << 60)

/* A packet must hold the operands of the largest compare-and-swap. */
#define LEAST_MSG_SIZE (SMR_PACKET_OVERHEAD + (size_t) 2 * SMR_INJECT_MAX)
#define LEAST_QUEUE_SIZE 4
#define LEAST_TAG_FORMAT (1ULL << 31)

/* Best first. libfabric 1.17 calls its own reliable TCP endpoints "net". */
static const char *const defaults[] = {
	"cxi", "efa", "verbs;ofi_rxm", "tcp", "net", "tcp;ofi_rxm",
};

static struct fi_info *chosen;

/* The modes are all the duties that carrier.c can fulfil. */
static struct fi_info *query(const char *name)
{
	struct fi_info *hints = fi_allocinfo(), *list = NULL;

	if (!hints)
		return NULL;
	hints->caps =
		FI_MSG | FI_TAGGED; /* FI_REMOTE_COMM would hide loopback */
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_ENDPOINT;
	hints->fabric_attr->prov_name = strdup(name);
	if (hints->fabric_attr->prov_name &&
	    fi_getinfo(FI_VERSION(1, 17), NULL, NULL, GETINFO_HIDDEN, hints,
		       &list))
		list = NULL;
	fi_freeinfo(hints);
	return list;
}

/* Asking for "tcp" also returns "tcp;ofi_rxm". */
static bool is_usable(const struct fi_info *info, const char *name)
{
	const char *domain = smr_settings.network_domain;
	uint64_t tag_format = info->ep_attr->mem_tag_format;

	return !strcasecmp(info->fabric_attr->prov_name, name) &&
	       (!domain || !strcmp(info->domain_attr->name, domain)) &&
	       info->ep_attr->max_msg_size >= LEAST_MSG_SIZE &&
	       info->tx_attr->size >= LEAST_QUEUE_SIZE &&
	       info->rx_attr->size >= LEAST_QUEUE_SIZE &&
	       (!tag_format || tag_format >= LEAST_TAG_FORMAT);
}

/* Loopback and link-local addresses mean something else on other machines. */
static bool reaches_far(const struct fi_info *info)
{
	const struct sockaddr_in *v4 = info->src_addr;
	const struct sockaddr_in6 *v6 = info->src_addr;

	if (v4 && info->addr_format == FI_SOCKADDR_IN)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT !=
		       IN_LOOPBACKNET;
	if (v6 && info->addr_format == FI_SOCKADDR_IN6)
		return !IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr) &&
		       !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr);
	return true;
}

static struct fi_info *find(const char *name)
{
	struct fi_info *list = query(name), *best = NULL;

	for (struct fi_info *info = list; info; info = info->next)
		if (is_usable(info, name) &&
		    (!best || (!reaches_far(best) && reaches_far(info))))
			best = info;
	best = best ? fi_dupinfo(best) : NULL;
	fi_freeinfo(list);
	return best;
}

/* A layered provider cannot open while FI_PROVIDER hides its base. */
static struct fi_info *find_default(const char *name)
{
	struct fi_info *info = find(name);
	int base = (int) strcspn(name, ";");
	struct fid_fabric *fabric;

	if (!info || !name[base])
		return info;
	if (!fi_fabric(info->fabric_attr, &fabric, NULL)) {
		fi_close(&fabric->fid);
		return info;
	}
	if (smr_launcher_rank() <= 0)
		smr_tell_user("cannot use %s, so a slower network may be "
			      "taken; set FI_PROVIDER='smr,%.*s;smr'",
			      name, base, name);
	fi_freeinfo(info);
	return NULL;
}

static void explain_failure(const char *name)
{
	const char *domain = smr_settings.network_domain;

	smr_tell_user("cannot reach other machines: FI_SMR_NETWORK=%s finds no "
		      "network provider with FI_EP_RDM and FI_TAGGED%s%s; give "
		      "it, and FI_SMR_NETWORK_DOMAIN, a provider and a domain "
		      "that \"fi_info -t FI_EP_RDM\" lists",
		      smr_quote(name, SIZE_MAX).text,
		      domain ? " in the domain " : "",
		      domain ? smr_quote(domain, SIZE_MAX).text : "");
}

static void choose(void)
{
	DEFER_CANCEL();
	const char *name = smr_settings.network;

	if (!name)
		name = smr_launcher_has_other_hosts() ? "auto" : "none";
	if (!strcasecmp(name, "none"))
		return;
	if (!strcasecmp(name, "auto"))
		for (size_t i = 0; i < ARRAY_SIZE(defaults) && !chosen; i++)
			chosen = find_default(defaults[i]);
	/* A query that reached smr itself would wait here forever. */
	else if (!strcasestr(name, smr_provider.name) && *name != '^')
		chosen = find(name);
	if (!chosen)
		explain_failure(name);
}

struct fi_info *smr_carrier_info(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, choose);
	return chosen;
}
