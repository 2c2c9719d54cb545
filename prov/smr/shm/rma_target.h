/* SPDX-License-Identifier: BSD-2-Clause */
/* Serves RMA and atomic commands, through core/rma_target.h. */
#ifndef SMR_SHM_RMA_TARGET_H
#define SMR_SHM_RMA_TARGET_H

#include "shm/command.h"

/* Gives -FI_ENOMEM, having done nothing, if the command must be tried again. */
int smr_serve(struct smr_shm_conn *conn, const struct smr_command *command);

#endif
