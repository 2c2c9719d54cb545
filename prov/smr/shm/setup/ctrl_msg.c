/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/ctrl_msg.h"

#include <errno.h>

#include "base/log.h"

#define ERRNO_MAX 4095

int smr_ctrl_msg_check(const struct smr_ctrl_msg *ctrl_msg, size_t len)
{
	if (len < offsetof(struct smr_ctrl_msg, ctrl_op) ||
	    ctrl_msg->magic != SMR_CTRL_MSG_MAGIC)
		return -EPROTO;
	if (ctrl_msg->version != SMR_LAYOUT_VERSION) {
		SMR_WARN(EP_CTRL,
			 "refusing a peer with layout version %u, as ours is "
			 "%u; run the same smr release in both processes\n",
			 ctrl_msg->version, SMR_LAYOUT_VERSION);
		return -EPROTONOSUPPORT;
	}
	if (len != sizeof(*ctrl_msg) ||
	    ctrl_msg->ctrl_op >= SMR_CTRL_OP_COUNT ||
	    ctrl_msg->refusal > ERRNO_MAX ||
	    !smr_name_is_valid(&ctrl_msg->from.name) ||
	    !smr_name_is_valid(&ctrl_msg->alias))
		return -EPROTO;
	return 0;
}
