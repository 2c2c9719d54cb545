/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/sock_repair.h"

#include <poll.h>

#include "base/fd.h"
#include "base/settings.h"
#include "shm/setup/shm_ep.h"

static void forward_wake(const struct smr_sock_repair *sock_repair)
{
	/* A full queue has woken the sleeper already. */
	send(smr_fd_own(sock_repair->wake_sender), "", 0, MSG_NOSIGNAL);
}

static void pass_on(struct smr_watch *relay)
{
	smr_wake_drain(relay->fd);
	forward_wake(owner_of(relay, struct smr_sock_repair, relay));
}

int smr_sock_repair_open(struct smr_shm_ep *shm)
{
	struct smr_sock_repair *sock_repair = &shm->sock_repair;
	struct smr_socket_address wake_fd;

	if (!smr_settings.dir)
		return 0;
	smr_address_of_wake(&wake_fd, shm->incarnation);
	sock_repair->relay.ready = pass_on;
	sock_repair->wake_sender = smr_socket_connect(&wake_fd, SOCK_DGRAM);
	return MIN(sock_repair->wake_sender, 0);
}

static void drop(struct smr_watch *watch)
{
	if (watch->fd < 0)
		return;
	smr_service_unwatch(watch);
	smr_fd_close(watch->fd);
	watch->fd = -1;
}

/* After a failure the file is still missing, so the next tick tries again. */
static void replace(struct smr_watch *watch,
		    const struct smr_socket_address *address, int type)
{
	int fd = smr_socket_try_bind(address, type);

	if (fd < 0)
		return;
	drop(watch);
	watch->fd = fd;
	if (smr_service_watch(watch)) {
		smr_socket_unbind(address, fd);
		watch->fd = -1;
	}
}

static bool has_caller(const struct smr_watch *listener)
{
	struct pollfd query = {.fd = listener->fd, .events = POLLIN};

	return poll(&query, 1, 0) > 0;
}

void smr_sock_repair_listener(struct smr_shm_ep *shm)
{
	if (smr_settings.dir && smr_socket_is_deleted(&shm->address) &&
	    !has_caller(&shm->listener))
		replace(&shm->listener, &shm->address, SOCK_SEQPACKET);
}

void smr_sock_repair_tick(struct smr_shm_ep *shm)
{
	struct smr_socket_address wake_fd;

	if (shm->sock_repair.wake_sender < 0 || shm->closed)
		return;
	smr_address_of_wake(&wake_fd, shm->incarnation);
	if (smr_socket_is_deleted(&wake_fd)) {
		replace(&shm->sock_repair.relay, &wake_fd, SOCK_DGRAM);
		/* For whoever has rung in vain since the last tick. */
		forward_wake(&shm->sock_repair);
	}
	smr_sock_repair_listener(shm);
}

void smr_sock_repair_stop(struct smr_shm_ep *shm)
{
	if (shm->listener.fd >= 0)
		smr_service_unwatch(&shm->listener);
	drop(&shm->sock_repair.relay);
}
