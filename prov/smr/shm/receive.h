/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes in what one peer has published: its commands and its responses. */
#ifndef SMR_SHM_RECEIVE_H
#define SMR_SHM_RECEIVE_H

#include "shm/conn.h"

/* Serves a batch of commands, of which at least one has come. */
void smr_progress_commands(struct smr_shm_conn *conn);

/* Looks at one connection, hot or not. False if nothing had come. */
bool smr_progress_visit(struct smr_shm_conn *conn);

/* Takes in all that a departed peer published. False without memory. */
bool smr_progress_drain(struct smr_shm_conn *conn);

#endif
