/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/upkeep.h"

#include <poll.h>

#include "base/fd.h"
#include "base/settings.h"
#include "peer/station.h"

static void knock(const struct smr_upkeep *upkeep)
{
	/* A full queue has woken the sleeper already. */
	send(smr_fd_own(upkeep->knocker), "", 0, MSG_NOSIGNAL);
}

static void pass_on(struct smr_watch *relay)
{
	smr_alarm_drain(relay->fd);
	knock(owner_of(relay, struct smr_upkeep, relay));
}

int smr_upkeep_open(struct smr_station *station)
{
	struct smr_upkeep *upkeep = &station->upkeep;
	struct smr_socket_address alarm;

	if (!smr_settings.dir)
		return 0;
	smr_address_of_alarm(&alarm, station->incarnation);
	upkeep->relay.ready = pass_on;
	upkeep->knocker = smr_socket_connect(&alarm, SOCK_DGRAM);
	return MIN(upkeep->knocker, 0);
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

void smr_upkeep_listener(struct smr_station *station)
{
	if (smr_settings.dir && smr_socket_is_deleted(&station->address) &&
	    !has_caller(&station->listener))
		replace(&station->listener, &station->address, SOCK_SEQPACKET);
}

void smr_upkeep_tick(struct smr_station *station)
{
	struct smr_socket_address alarm;

	if (station->upkeep.knocker < 0 || station->closed)
		return;
	smr_address_of_alarm(&alarm, station->incarnation);
	if (smr_socket_is_deleted(&alarm)) {
		replace(&station->upkeep.relay, &alarm, SOCK_DGRAM);
		/* For whoever has rung in vain since the last tick. */
		knock(&station->upkeep);
	}
	smr_upkeep_listener(station);
}

void smr_upkeep_stop(struct smr_station *station)
{
	if (station->listener.fd >= 0)
		smr_service_unwatch(&station->listener);
	drop(&station->upkeep.relay);
}
