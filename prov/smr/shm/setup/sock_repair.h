/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_SHM_SETUP_SOCK_REPAIR_H
#define SMR_SHM_SETUP_SOCK_REPAIR_H

/*
 * Puts back the socket files under FI_SMR_DIR that somebody has deleted.
 *
 * A socket cannot be bound twice. The listener is simply replaced, but the
 * wake-up socket is in the application's poll sets: a relay takes over its
 * address, and passes wake-ups on through a socket that was connected to it in
 * time.
 */

#include "shm/setup/shm_ep.h"

/* Follows the binding of the wake-up socket. The shm endpoint closes the
 * knocker. */
int smr_sock_repair_open(struct smr_shm_ep *shm);

/* These need the service lock. */
void smr_sock_repair_tick(struct smr_shm_ep *shm);

/* Stops serving the listener and the relay. */
void smr_sock_repair_stop(struct smr_shm_ep *shm);

#endif
