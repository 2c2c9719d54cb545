/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/node.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

const struct smr_name smr_name_any = {SMR_NAME_PREFIX};

static bool sockaddr_holds(const struct sockaddr *addr, int family,
			   const void *ip)
{
	const struct sockaddr_in *v4 = (const void *) addr;
	const struct sockaddr_in6 *v6 = (const void *) addr;

	if (!addr || addr->sa_family != family)
		return false;
	if (family == AF_INET)
		return !memcmp(&v4->sin_addr, ip, sizeof(v4->sin_addr));
	return !memcmp(&v6->sin6_addr, ip, sizeof(v6->sin6_addr));
}

static bool interface_has(int family, const void *ip)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (struct ifaddrs *one = all; one && !found; one = one->ifa_next)
		found = sockaddr_holds(one->ifa_addr, family, ip);
	freeifaddrs(all);
	return found;
}

/* The full host name, or its first label. */
static bool node_is_hostname(const char *node)
{
	char host[HOST_NAME_MAX + 1] = "";
	size_t len = strlen(node);

	return !gethostname(host, sizeof(host) - 1) &&
	       !strncasecmp(node, host, len) &&
	       (!host[len] || host[len] == '.');
}

static bool node_is_local(const char *node)
{
	struct in6_addr v6;
	struct in_addr v4;

	if (inet_pton(AF_INET, node, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
		       v4.s_addr == INADDR_ANY || interface_has(AF_INET, &v4);
	if (inet_pton(AF_INET6, node, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6) ||
		       IN6_IS_ADDR_UNSPECIFIED(&v6) ||
		       interface_has(AF_INET6, &v6);
	return !strcasecmp(node, "localhost") || node_is_hostname(node);
}

int smr_node_resolve(const char *node, const char *service,
		     struct smr_name *name)
{
	/* One byte over, so that an overlong service is not cut to fit. */
	char text[SMR_NAME_SIZE + 1];

	if (node && !strcmp(node, SMR_NAME_PREFIX))
		node = NULL;
	if (node && !strncmp(node, SMR_NAME_PREFIX, SMR_NAME_PREFIX_LEN))
		return smr_name_parse(name, node, SMR_NAME_SIZE);
	if (node && !node_is_local(node)) {
		SMR_WARN(AV,
			 "node %s is not this machine: give localhost, the "
			 "host name or one of its numeric addresses, or choose "
			 "another provider to reach other machines\n",
			 smr_quote(node, SIZE_MAX).text);
		return -FI_EADDRNOTAVAIL;
	}
	if (!service) {
		*name = smr_name_any;
		return 0;
	}
	snprintf(text, sizeof(text), SMR_NAME_PREFIX "%s", service);
	return smr_name_parse(name, text, sizeof(text));
}
