/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the carrier's sockets among the descriptors of the process. */
#include "net/tcp_listener.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static bool is_tcp_at(int fd, const struct smr_route *route)
{
	struct sockaddr_storage address;
	int protocol;
	socklen_t len = sizeof(address), protocol_len = sizeof(protocol);

	return !getsockname(fd, (struct sockaddr *) &address, &len) &&
	       len == route->carrier_len &&
	       !memcmp(&address, route->carrier, len) &&
	       !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol,
			   &protocol_len) &&
	       protocol == IPPROTO_TCP;
}

void smr_tcp_listener_shut_down(const struct smr_route *route)
{
	DIR *fds = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!fds)
		return;
	while ((entry = readdir(fds))) {
		int fd = (int) strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && is_tcp_at(fd, route))
			shutdown(fd, SHUT_RDWR);
	}
	closedir(fds);
}
