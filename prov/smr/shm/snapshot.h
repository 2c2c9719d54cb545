/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gathers the figures and queues for smr top (setup/report.h) and for the log.
 */
#ifndef SMR_SHM_SNAPSHOT_H
#define SMR_SHM_SNAPSHOT_H

#include "shm/conn.h"

/* Sends the context's figures and queues to whoever has asked for them. */
void smr_snapshot_give_if_due(struct smr_shm *shm);

/* Adds what was sent by each method to FI_SMR_REPORT_FILE, at a close. */
void smr_snapshot_log(const struct smr_shm *shm);

#endif
