/* SPDX-License-Identifier: BSD-2-Clause */
/* One open control request, at either end. All under the service lock. */
#ifndef SMR_SHM_SETUP_CTRL_REQ_H
#define SMR_SHM_SETUP_CTRL_REQ_H

#include "shm/setup/shm_ep.h"

struct smr_link;

struct smr_ctrl_req {
	struct smr_watch watch;
	struct dlist entry;
	struct smr_shm_ep *shm;
	struct smr_link *link;	      /* NULL if we are the callee */
	struct smr_ctrl_req **holder; /* the link's pointer to us */
	unsigned ctrl_op;
	pid_t pid;
	uint64_t placed;
	bool awaits_report; /* so it stays open after our reply */
};

/* Makes sure that the other end is this user's, and then takes over fd. */
int smr_ctrl_req_begin(struct smr_shm_ep *shm, int fd,
		       void (*ready)(struct smr_watch *),
		       struct smr_ctrl_req **req);

void smr_ctrl_req_end(struct smr_ctrl_req *req); /* NULL is allowed */
void smr_ctrl_reqs_end(struct smr_shm_ep *shm);

#endif
