/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/host.h"

#include <rdma/fi_errno.h>
#include <stdatomic.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/route.h"
#include "base/socket.h"
#include "util/compiler.h"

#define REMEMBERED 256

/* Hosts reached so far. Relaxed: a lost entry only costs another connect. */
static _Atomic uint64_t reached[REMEMBERED];

static bool is_known(uint64_t host)
{
	return !host || !smr_host_id() || host == smr_host_id() ||
	       host == atomic_load_explicit(&reached[host % REMEMBERED],
					    memory_order_relaxed);
}

void smr_host_note_reached(const struct smr_name *name)
{
	uint64_t host = smr_name_host(name);

	if (!is_known(host))
		atomic_store_explicit(&reached[host % REMEMBERED], host,
				      memory_order_relaxed);
}

/* A generated name is unique, so whoever listens under it is its owner. */
static bool is_listening(const struct smr_name *name)
{
	struct smr_socket_address address;
	int fd;

	smr_address_of_name(&address, name);
	fd = smr_socket_connect(&address, SOCK_SEQPACKET);
	smr_fd_close(fd);
	return fd >= 0 || fd == -EAGAIN;
}

/* A job may refuse thousands of addresses, and one reason is enough. */
int smr_host_refuse(const struct smr_name *name, const char *remedy)
{
	/* Relaxed: it guards no data. */
	static atomic_bool has_told;

	if (atomic_exchange_explicit(&has_told, true, memory_order_relaxed))
		SMR_WARN(AV, "address %s is on another host: %s\n", name->text,
			 remedy);
	else
		smr_tell_user("address %s is on another host: %s", name->text,
			      remedy);
	return -FI_EADDRNOTAVAIL;
}

int smr_host_check(const struct smr_name *name)
{
	if (smr_name_has_route(name) && !smr_name_is_remote(name))
		return 0;
	if (is_known(smr_name_host(name)))
		return 0;
	if (!smr_name_has_route(name) && is_listening(name)) {
		smr_host_note_reached(name);
		return 0;
	}
	return smr_host_refuse(
		name,
		"its endpoint is not on the network; " SMR_NETWORK_REMEDY);
}
