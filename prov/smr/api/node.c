/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/node.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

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
	int failed;

	/* It opens a socket, which must not take the place of closed stdio. */
	smr_fd_begin_open();
	failed = getifaddrs(&all);
	smr_fd_end_open();
	if (failed)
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

static bool v4_is_local(const void *ip)
{
	struct in_addr v4;

	memcpy(&v4, ip, sizeof(v4));
	return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
	       v4.s_addr == INADDR_ANY || interface_has(AF_INET, &v4);
}

bool smr_host_is_local(const struct smr_host *host)
{
	struct in6_addr v6;

	if (host->family == AF_INET)
		return v4_is_local(host->ip);
	memcpy(&v6, host->ip, sizeof(v6));
	if (IN6_IS_ADDR_V4MAPPED(&v6))
		return v4_is_local(&v6.s6_addr32[3]);
	return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6) ||
	       interface_has(AF_INET6, &v6);
}

bool smr_node_is_local(const char *node, struct smr_host *host)
{
	*host = (struct smr_host){0};
	if (inet_pton(AF_INET, node, host->ip) == 1)
		host->family = AF_INET;
	else if (inet_pton(AF_INET6, node, host->ip) == 1)
		host->family = AF_INET6;
	else
		return !strcasecmp(node, "localhost") || node_is_hostname(node);
	return smr_host_is_local(host);
}
