/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/ctrl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "shm/setup/ctrl_op.h"

/*
 * Each open request costs a descriptor, so an endpoint has few at a time. One
 * that a stopped peer leaves unanswered makes way for others, and is retried.
 */
#define REQUESTS_MAX 16
#define REQUEST_TIMEOUT (500 * SMR_MSEC)

static void refuse(const struct smr_shm_ep *shm, int fd, int err)
{
	struct smr_ctrl_msg ctrl_msg = smr_ctrl_msg_of(shm, SMR_CTRL_OP_LINK);

	if (err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EFBIG)
		SMR_WARN(EP_CTRL, "%s turns a peer away: %s\n",
			 smr_shm_ep_name(shm)->text, smr_explain(err));
	ctrl_msg.refusal = -err;
	smr_socket_send(fd, &ctrl_msg, sizeof(ctrl_msg), &(struct smr_fds){0});
}

/* -EAGAIN while nothing has come; the caller closes the descriptors. */
static int receive(struct smr_ctrl_req *req, struct smr_ctrl_rx *rx)
{
	struct smr_ctrl_msg *ctrl_msg = &rx->ctrl_msg;
	ssize_t len = smr_socket_receive(req->watch.fd, ctrl_msg,
					 sizeof(*ctrl_msg), &rx->fds);

	/* A peer that refuses without reading resets the socket first. */
	if (len == -ECONNRESET)
		len = smr_socket_receive(req->watch.fd, ctrl_msg,
					 sizeof(*ctrl_msg), &rx->fds);
	if (len <= 0)
		return len ? (int) len : -ECONNREFUSED;
	return smr_ctrl_msg_check(ctrl_msg, len);
}

static void answer(struct smr_watch *watch)
{
	struct smr_ctrl_req *req = owner_of(watch, struct smr_ctrl_req, watch);
	struct smr_ctrl_rx rx;
	int err = receive(req, &rx);

	if (err == -EAGAIN)
		return;
	SMR_FAULT("hello-received");
	if (!err && rx.ctrl_msg.callee &&
	    rx.ctrl_msg.callee != req->shm->incarnation)
		err = -ECONNREFUSED;
	if (!err)
		err = smr_ctrl_ops[rx.ctrl_msg.ctrl_op].grant(req, &rx);
	if (err)
		refuse(req->shm, watch->fd, err);
	smr_fds_close(&rx.fds);
	if (err || !req->awaits_report)
		smr_ctrl_req_end(req);
}

static void on_answer(struct smr_watch *watch)
{
	struct smr_ctrl_req *req = owner_of(watch, struct smr_ctrl_req, watch);
	struct smr_ctrl_rx rx;
	int err = receive(req, &rx);

	if (err == -EAGAIN)
		return;
	if (!err)
		err = -(int) rx.ctrl_msg.refusal;
	if (!err)
		err = smr_ctrl_ops[req->ctrl_op].take(req, &rx);
	if (err)
		smr_ctrl_ops[req->ctrl_op].fail(req->link, err);
	smr_fds_close(&rx.fds);
	smr_ctrl_req_end(req);
}

int smr_ctrl_reserve_fd(struct smr_shm_ep *shm)
{
	shm->spare_fd = SMR_FD_OPEN(
		fcntl(smr_fd_own(shm->wake_fd), F_DUPFD_CLOEXEC, 0));
	return MIN(shm->spare_fd, 0);
}

static void turn_away(const struct smr_shm_ep *shm, int fd, int err)
{
	if (fd >= 0 && smr_socket_identify(fd) >= 0)
		refuse(shm, fd, err);
	smr_fd_close(fd);
}

void smr_ctrl_accept(struct smr_watch *listener)
{
	struct smr_shm_ep *shm =
		owner_of(listener, struct smr_listener, watch)->owner;
	int err, fd = smr_socket_accept(listener->fd);
	struct smr_ctrl_req *req;

	/* Left in the backlog, the caller would wait and we would spin. */
	if (fd == -EMFILE || fd == -ENFILE) {
		smr_fd_close(shm->spare_fd);
		turn_away(shm, smr_socket_accept(listener->fd), fd);
		smr_ctrl_reserve_fd(shm);
	}
	if (fd < 0)
		return;
	err = smr_ctrl_req_begin(shm, fd, answer, &req);
	if (err)
		turn_away(shm, fd, err);
	else
		answer(&req->watch);
}

/* How many requests of ours are open, after dropping one that is overdue. */
static unsigned trim_reqs(struct smr_shm_ep *shm)
{
	struct smr_ctrl_req *oldest = NULL;
	unsigned count = 0;

	dlist_foreach(&shm->reqs, struct smr_ctrl_req, req, entry)
		if (req->link && !count++)
			oldest = req;
	if (count < REQUESTS_MAX ||
	    smr_now() - oldest->placed < REQUEST_TIMEOUT)
		return count;
	smr_ctrl_ops[oldest->ctrl_op].fail(oldest->link, -EAGAIN);
	smr_ctrl_req_end(oldest);
	return count - 1;
}

static int dial(struct smr_shm_ep *shm, const struct smr_name *name,
		struct smr_ctrl_req **req)
{
	unsigned open_reqs = trim_reqs(shm);
	struct smr_socket_address address;
	int err, fd;

	if (open_reqs >= REQUESTS_MAX)
		return -EAGAIN;
	smr_address_of_name(&address, name);
	fd = smr_socket_connect(&address, SOCK_SEQPACKET);
	if (fd < 0)
		return fd == -EMFILE && open_reqs ? -EAGAIN : fd;
	err = smr_ctrl_req_begin(shm, fd, on_answer, req);
	if (err)
		smr_fd_close(fd);
	return err;
}

static int ask(struct smr_ctrl_req *req, struct smr_link *link,
	       enum smr_ctrl_op ctrl_op)
{
	int err = smr_ctrl_ops[ctrl_op].ask(req->watch.fd, link, ctrl_op);

	/* A callee that hung up has left its reason, or has gone. */
	if (err && err != -EPIPE && err != -ECONNRESET) {
		smr_ctrl_req_end(req);
		return err;
	}
	req->ctrl_op = ctrl_op;
	req->link = link;
	req->holder = &link->req;
	link->req = req;
	SMR_FAULT("hello-sent");
	return 0;
}

static void await_answer(const struct smr_link *link, uint64_t deadline)
{
	while (link->req && smr_service_await(deadline))
		;
}

static int request_link(struct smr_shm_ep *shm, const struct smr_name *name)
{
	struct smr_link *link;
	struct smr_ctrl_req *req;
	int err = dial(shm, name, &req);

	if (err)
		return err;
	err = smr_link_create(shm, name, &link);
	if (err) {
		smr_ctrl_req_end(req);
		return err;
	}
	err = ask(req, link, SMR_CTRL_OP_LINK);
	if (err)
		smr_link_destroy(link);
	return err;
}

/* During the wait, another thread may take the pending link and free it. */
static void await_link(struct smr_shm_ep *shm, const struct smr_name *name,
		       uint64_t deadline)
{
	const struct smr_link *link;

	while ((link = smr_link_find(shm, name, 0)) && link->req &&
	       smr_service_await(deadline))
		;
}

int smr_ctrl_link(struct smr_shm_ep *shm, const struct smr_name *name,
		  uint64_t deadline)
{
	int err = 0;

	smr_service_lock();
	if (!smr_link_find(shm, name, 0)) {
		err = request_link(shm, name);
		await_link(shm, name, deadline);
	}
	smr_service_unlock();
	return err;
}

static int run_ctrl_op(struct smr_link *link, enum smr_ctrl_op ctrl_op,
		       uint64_t deadline)
{
	struct smr_ctrl_req *req;
	int err = dial(link->shm, &link->peer.name, &req);

	if (!err)
		err = ask(req, link, ctrl_op);
	if (!err)
		await_answer(link, deadline);
	return err;
}

int smr_ctrl_segment(struct smr_link *link, uint64_t deadline)
{
	return run_ctrl_op(link, SMR_CTRL_OP_SEGMENT, deadline);
}

int smr_ctrl_keys(struct smr_link *link, uint64_t deadline)
{
	int err = 0;

	if (likely(smr_keys_are_mapped(&link->keys)))
		return 0;
	if (link->keys_refused)
		return -ENOKEY;
	smr_service_lock();
	if (!smr_keys_are_mapped(&link->keys) && !link->keys_error &&
	    !link->req)
		err = run_ctrl_op(link, SMR_CTRL_OP_KEYS, deadline);
	link->keys_refused = link->keys_error;
	if (!err && !smr_keys_are_mapped(&link->keys))
		err = link->keys_error ? link->keys_error : -EAGAIN;
	smr_service_unlock();
	return err;
}

int smr_ctrl_bulk(struct smr_link *link)
{
	int err = -EAGAIN;

	smr_service_lock();
	if (link->bulk || link->bulk_refused)
		err = link->bulk ? 0 : -ENOSPC;
	else if (!link->req)
		run_ctrl_op(link, SMR_CTRL_OP_BULK, 0);
	smr_service_unlock();
	return err;
}

void smr_ctrl_forget_bulk(struct smr_link *link)
{
	smr_service_lock();
	smr_bulk_pool_unmap(link->bulk);
	link->bulk = NULL;
	link->bulk_refused = true;
	smr_service_unlock();
}

void smr_ctrl_report(struct smr_shm_ep *shm, const struct smr_report *report)
{
	smr_service_lock();
	dlist_foreach(&shm->reqs, struct smr_ctrl_req, req, entry) {
		if (!req->awaits_report)
			continue;
		smr_socket_send(req->watch.fd, report,
				smr_report_size(report->item_count),
				&(struct smr_fds){0});
		smr_ctrl_req_end(req);
	}
	smr_service_unlock();
}
