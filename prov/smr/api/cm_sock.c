/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/cm_sock.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/socket.h"

static bool is_cm_msg(const struct smr_cm_msg *msg, ssize_t len)
{
	if (len < (ssize_t) offsetof(struct smr_cm_msg, kind) ||
	    msg->magic != SMR_CM_MSG_MAGIC)
		return false;
	if (msg->version != SMR_LAYOUT_VERSION) {
		SMR_WARN(EP_CTRL,
			 "refusing a connection with layout version %u; run "
			 "the same smr release in both processes\n",
			 msg->version);
		return false;
	}
	return len == sizeof(*msg) && msg->data_len <= SMR_CM_DATA_MAX &&
	       smr_name_is_valid(&msg->shm) &&
	       smr_name_is_valid(&msg->addr.name);
}

static ssize_t receive(struct smr_cm_sock *sock, struct smr_cm_msg *msg)
{
	struct smr_fds fds;
	ssize_t len =
		smr_socket_receive(sock->watch.fd, msg, sizeof(*msg), &fds);

	smr_fds_close(&fds);
	return len;
}

static void on_message(struct smr_watch *watch)
{
	struct smr_cm_sock *sock = owner_of(watch, struct smr_cm_sock, watch);
	struct smr_cm_msg msg;
	ssize_t len = receive(sock, &msg);

	if (len == -EAGAIN)
		return;
	if (is_cm_msg(&msg, len)) {
		/* Connected endpoints are local, whatever the peer claims. */
		msg.addr.route = (struct smr_route){0};
		sock->received(sock, &msg);
	} else {
		smr_cm_sock_ignore(sock);
		sock->received(sock, NULL);
	}
}

int smr_cm_sock_listen(struct smr_cm_sock *sock)
{
	int err = smr_socket_identify(sock->watch.fd);

	if (err < 0)
		return err;
	sock->watch.ready = on_message;
	err = smr_service_watch(&sock->watch);
	sock->listening = !err;
	return err;
}

void smr_cm_sock_ignore(struct smr_cm_sock *sock)
{
	if (sock->listening)
		smr_service_unwatch(&sock->watch);
	sock->listening = false;
}

int smr_cm_sock_send(struct smr_cm_sock *sock, struct smr_cm_msg *msg,
		     const void *data, size_t len)
{
	msg->magic = SMR_CM_MSG_MAGIC;
	msg->version = SMR_LAYOUT_VERSION;
	msg->data_len = len;
	if (len)
		memcpy(msg->data, data, len);
	return smr_socket_send(sock->watch.fd, msg, sizeof(*msg),
			       &(struct smr_fds){0});
}

void smr_cm_sock_finish(struct smr_cm_sock *sock)
{
	shutdown(smr_fd_own(sock->watch.fd), SHUT_WR);
}

void smr_cm_sock_close(struct smr_cm_sock *sock)
{
	smr_cm_sock_ignore(sock);
	smr_fd_close(sock->watch.fd);
	sock->watch.fd = -1;
}
