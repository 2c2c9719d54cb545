/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/sock_repair.h"

#include <poll.h>

#include "base/fd.h"
#include "base/settings.h"

static void forward_wake(const struct smr_shm_ep *shm)
{
	/* A full queue has woken the sleeper already. */
	send(smr_fd_own(shm->relay_fd), "", 0, MSG_NOSIGNAL);
}

static void pass_on(struct smr_watch *relay)
{
	smr_wake_drain(relay->fd);
	forward_wake(owner_of(relay, struct smr_shm_ep, relay));
}

int smr_sock_repair_open(struct smr_shm_ep *shm)
{
	struct smr_socket_address wake_fd;

	if (!smr_settings.dir)
		return 0;
	smr_address_of_wake(&wake_fd, shm->incarnation);
	shm->relay.ready = pass_on;
	shm->relay_fd = smr_socket_connect(&wake_fd, SOCK_DGRAM);
	return MIN(shm->relay_fd, 0);
}

void smr_sock_repair_tick(struct smr_shm_ep *shm)
{
	struct smr_socket_address wake_fd;

	if (shm->relay_fd < 0 || shm->closed)
		return;
	smr_address_of_wake(&wake_fd, shm->incarnation);
	if (smr_socket_is_deleted(&wake_fd)) {
		smr_watch_rebind(&shm->relay, &wake_fd, SOCK_DGRAM);
		/* In case a wake-up was lost while the file was gone. */
		forward_wake(shm);
	}
	smr_listener_repair(&shm->ctx->listener);
}

void smr_sock_repair_stop(struct smr_shm_ep *shm)
{
	if (shm->ctx->listener.watch.fd >= 0)
		smr_service_unwatch(&shm->ctx->listener.watch);
	smr_watch_close(&shm->relay);
}
