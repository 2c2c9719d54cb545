/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Puts back the socket files under FI_SMR_DIR that somebody has deleted.
 *
 * A socket cannot be bound twice. The listener is simply replaced, but the
 * wake-up socket is in the application's poll sets: a relay takes over its
 * address, and passes wake-ups on through a socket that was connected to it in
 * time.
 */
#ifndef SMR_SHM_SETUP_SOCK_REPAIR_H
#define SMR_SHM_SETUP_SOCK_REPAIR_H

#include "shm/setup/shm_ep.h"

/* Call after binding the wake-up socket. The caller closes relay_fd. */
int smr_sock_repair_open(struct smr_shm_ep *shm);

/* These need the service lock. */
void smr_sock_repair_tick(struct smr_shm_ep *shm);

/* Stops serving the listener and the relay. */
void smr_sock_repair_stop(struct smr_shm_ep *shm);

#endif
