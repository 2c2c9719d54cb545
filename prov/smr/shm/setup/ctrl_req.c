/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/ctrl_req.h"

#include <errno.h>
#include <stdlib.h>

#include "base/fd.h"

void smr_ctrl_req_end(struct smr_ctrl_req *req)
{
	if (!req)
		return;
	if (req->holder)
		*req->holder = NULL;
	smr_service_unwatch(&req->watch);
	smr_fd_close(req->watch.fd);
	dlist_remove(&req->entry);
	free(req);
}

void smr_ctrl_reqs_end(struct smr_shm_ep *shm)
{
	dlist_foreach(&shm->reqs, struct smr_ctrl_req, req, entry)
		smr_ctrl_req_end(req);
}

int smr_ctrl_req_begin(struct smr_shm_ep *shm, int fd,
		       void (*ready)(struct smr_watch *),
		       struct smr_ctrl_req **begun)
{
	int pid = smr_socket_identify(fd);
	struct smr_ctrl_req *req = pid < 0 ? NULL : calloc(1, sizeof(*req));
	int err = pid < 0 ? pid : -ENOMEM;

	if (req) {
		req->watch = (struct smr_watch){.fd = fd, .ready = ready};
		err = smr_service_watch(&req->watch);
	}
	if (err || !req) {
		free(req);
		return err;
	}
	req->shm = shm;
	req->pid = pid;
	req->placed = smr_now();
	dlist_append(&shm->reqs, &req->entry);
	*begun = req;
	return 0;
}
