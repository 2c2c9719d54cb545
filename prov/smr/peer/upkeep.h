/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_UPKEEP_H
#define SMR_PEER_UPKEEP_H

/*
 * Puts back the socket files under FI_SMR_DIR that somebody has deleted.
 *
 * A socket cannot be bound twice. The listener is simply replaced, but the
 * alarm is in the application's poll sets: a relay takes over its address, and
 * passes wake-ups on through a socket that was connected to it in time.
 */

#include "peer/service.h"

struct smr_station;

struct smr_upkeep {
	int knocker; /* connected to the alarm; -1 without FI_SMR_DIR */
	struct smr_watch relay;
};

/* Follows the binding of the alarm. The station closes the knocker. */
int smr_upkeep_open(struct smr_station *station);

/* These need the service lock. */
void smr_upkeep_tick(struct smr_station *station);

/* The part of a tick for a station that has only its listener, being served. */
void smr_upkeep_listener(struct smr_station *station);

/* Stops serving the listener and the relay. */
void smr_upkeep_stop(struct smr_station *station);

#endif
