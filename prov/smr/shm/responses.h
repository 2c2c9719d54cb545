/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's handling of responses and replies to its open operations. */
#ifndef SMR_SHM_RESPONSES_H
#define SMR_SHM_RESPONSES_H

#include "shm/command.h"

/* Acts on the peer's responses and chunks. False if there were none. */
bool smr_ops_poll(struct smr_shm_conn *conn);

int smr_op_take_reply(struct smr_shm_conn *conn,
		      const struct smr_command *segment);

#endif
