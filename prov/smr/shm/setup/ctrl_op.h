/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The steps of each control operation: the caller asks, the callee grants, and
 * the caller takes the reply or fails. All run under the service lock.
 */
#ifndef SMR_SHM_SETUP_CTRL_OP_H
#define SMR_SHM_SETUP_CTRL_OP_H

#include "shm/setup/ctrl_msg.h"
#include "shm/setup/ctrl_req.h"
#include "shm/setup/shm_ep.h"

/* A control message as it arrived. */
struct smr_ctrl_rx {
	struct smr_ctrl_msg ctrl_msg;
	struct smr_fds fds;
};

struct smr_ctrl_op_steps {
	int (*ask)(int fd, const struct smr_link *link,
		   enum smr_ctrl_op ctrl_op);
	int (*grant)(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx);
	int (*take)(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx);
	void (*fail)(struct smr_link *link, int err);
};

extern const struct smr_ctrl_op_steps smr_ctrl_ops[SMR_CTRL_OP_COUNT];

struct smr_ctrl_msg smr_ctrl_msg_of(const struct smr_shm_ep *shm,
				    enum smr_ctrl_op ctrl_op);

#endif
