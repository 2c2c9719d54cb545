/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/cm.h"

#include <stdlib.h>

#include "api/addr.h"
#include "api/ep_bind.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/pep.h"
#include "base/fd.h"
#include "base/log.h"
#include "core/lifecycle.h"
#include "core/trigger.h"

/* How long fi_accept waits for the transport, so that a first send succeeds. */
#define LINK_WAIT (200 * SMR_MSEC)

enum state {
	IDLE,
	REQUESTED, /* opened from a request */
	CONNECTING,
	CONNECTED,
	ENDED, /* by the peer, or failed to connect */
};

struct smr_cm {
	struct smr_ep *ep;
	struct smr_addr_table table;
	_Atomic bool shut; /* by our own fi_shutdown */

	/* Written under the service lock. */
	_Atomic int state;
	struct smr_cm_sock sock;
	struct smr_addr peer;
	struct smr_name peer_name;
	/* Allocated in advance: the application would hang on a lost event. */
	struct smr_event *outcome;
	struct smr_event *shutdown;
};

static enum state state_of(struct smr_cm *cm)
{
	/* Acquire, from enter(): the peer's addresses. */
	return atomic_load_explicit(&cm->state, memory_order_acquire);
}

static void enter(struct smr_cm *cm, enum state state)
{
	/* Release, to state_of(). */
	atomic_store_explicit(&cm->state, state, memory_order_release);
}

static bool is_shut(struct smr_cm *cm)
{
	/* Relaxed: the application orders fi_shutdown before later calls. */
	return atomic_load_explicit(&cm->shut, memory_order_relaxed);
}

int smr_cm_check(struct smr_cm *cm, uint64_t direction)
{
	if (likely(!is_shut(cm) &&
		   (direction == FI_RECV || state_of(cm) == CONNECTED)))
		return 0;
	return smr_refuse(
		-FI_ENOTCONN,
		is_shut(cm) || state_of(cm) == ENDED ?
			"the connection has ended; open a new endpoint" :
			"the endpoint is not connected; wait for "
			"FI_CONNECTED");
}

static struct smr_eq *eq_of(const struct smr_ep *ep)
{
	return ep->eq ? ep->eq : ep->member.domain->eq;
}

static struct smr_event *take_event(struct smr_event **room)
{
	struct smr_event *event = *room;

	*room = NULL;
	return event;
}

static void report(struct smr_cm *cm, uint32_t event,
		   const struct smr_cm_msg *msg)
{
	struct fi_eq_cm_entry entry = {.fid = &cm->ep->ep_fid.fid.fid};

	smr_eq_write_cm(
		eq_of(cm->ep),
		take_event(event == FI_SHUTDOWN ? &cm->shutdown : &cm->outcome),
		event, &entry, msg ? msg->data : NULL, msg ? msg->data_len : 0);
}

static void fail(struct smr_cm *cm, int err, const struct smr_cm_msg *msg)
{
	struct fid *fid = &cm->ep->ep_fid.fid.fid;
	struct fi_eq_err_entry entry = {
		.fid = fid,
		.context = fid->context,
		.err = err,
		.prov_errno = err,
		.err_data = msg ? (void *) msg->data : NULL,
		.err_data_size = msg ? msg->data_len : 0,
	};

	smr_cm_sock_close(&cm->sock);
	enter(cm, ENDED);
	smr_eq_write_error(eq_of(cm->ep), take_event(&cm->outcome), &entry);
}

static void establish(struct smr_cm *cm, const struct smr_cm_msg *acceptance)
{
	fi_addr_t addr;
	int err =
		smr_addr_table_insert(&cm->table, &cm->peer_name, NULL, &addr);

	if (err) {
		fail(cm, -err, NULL);
		return;
	}
	enter(cm, CONNECTED);
	report(cm, FI_CONNECTED, acceptance);
}

static void explain_refusal(const struct smr_cm *cm)
{
	SMR_WARN(EP_CTRL,
		 "no passive endpoint at %s took the request; call fi_listen "
		 "there first, with the same FI_SMR_DIR or network namespace\n",
		 cm->peer.name.text);
}

static void on_message(struct smr_cm_sock *sock, const struct smr_cm_msg *msg)
{
	struct smr_cm *cm = owner_of(sock, struct smr_cm, sock);

	if (state_of(cm) == CONNECTED) {
		smr_cm_sock_ignore(sock);
		smr_ep_ctx_disconnect(&cm->ep->ctx);
		enter(cm, ENDED);
		report(cm, FI_SHUTDOWN, NULL);
	} else if (msg && msg->kind == SMR_CM_MSG_ACCEPT) {
		cm->peer_name = msg->shm;
		establish(cm, msg);
	} else {
		if (!msg)
			explain_refusal(cm);
		fail(cm, FI_ECONNREFUSED, msg);
	}
}

static int send_cm_msg(struct smr_cm *cm, enum smr_cm_msg_kind kind,
		       const void *data, size_t len)
{
	struct smr_cm_msg msg = {.kind = kind,
				 .cm_cookie = cm->ep->ctx.cm_cookie,
				 .shm = cm->ep->ctx.listener.name,
				 .addr = cm->ep->addr};
	int err = smr_cm_sock_listen(&cm->sock);

	return err ? err : smr_cm_sock_send(&cm->sock, &msg, data, len);
}

/* The checks that fi_connect and fi_accept share; enables the endpoint. */
static int prepare(struct smr_ep *ep, enum state from, const void *data,
		   size_t len)
{
	int err = smr_cm_check_data(data, len);

	if (err)
		return err;
	if (state_of(ep->cm) != from || is_shut(ep->cm))
		return smr_refuse(
			-FI_EOPBADSTATE,
			"an endpoint connects once: by fi_accept if it "
			"was opened from a request, else by fi_connect");
	if (!eq_of(ep))
		return smr_refuse(-FI_ENOEQ,
				  "bind an event queue before connecting");
	return smr_ep_enable(&ep->ep_fid);
}

/* A refusal by the peer becomes an event; a local error is returned. */
static int request(struct smr_cm *cm, const void *data, size_t len)
{
	struct smr_socket_address address;
	int fd, err;

	smr_address_of_name(&address, &cm->peer.name);
	fd = smr_socket_connect(&address, SOCK_SEQPACKET);
	cm->sock.watch.fd = MAX(fd, -1);
	err = fd < 0 ? fd : send_cm_msg(cm, SMR_CM_MSG_REQUEST, data, len);
	if (!err) {
		enter(cm, CONNECTING);
	} else if (err == -ECONNREFUSED || err == -EPIPE ||
		   err == -ECONNRESET || err == -EACCES) {
		explain_refusal(cm);
		fail(cm, FI_ECONNREFUSED, NULL);
	} else {
		smr_cm_sock_close(&cm->sock);
		return smr_refuse(err, smr_explain(err));
	}
	return 0;
}

static int cm_connect(struct fid_ep *fid, const void *addr, const void *data,
		      size_t len)
{
	struct smr_ep *ep = smr_ep_of(&fid->fid);
	struct smr_addr peer;
	/* A connection has no route, so it refuses an endpoint on another host.
	 */
	uint32_t format = ep->addr_format ? ep->addr_format : FI_ADDR_STR;
	int err = smr_addr_read_peer(format, addr, SIZE_MAX, &peer);

	if (!err)
		err = prepare(ep, IDLE, data, len);
	if (err)
		return err;
	smr_service_lock();
	ep->cm->peer = peer;
	err = request(ep->cm, data, len);
	smr_service_unlock();
	return err;
}

static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct smr_ep *ep = smr_ep_of(&fid->fid);
	int err = prepare(ep, REQUESTED, data, len);
	struct smr_cm *cm = ep->cm;

	if (err)
		return err;
	/* If this fails, the first send tries again, and says why. */
	smr_ep_ctx_contact(&ep->ctx, &cm->peer_name, smr_now() + LINK_WAIT);
	smr_service_lock();
	if (send_cm_msg(cm, SMR_CM_MSG_ACCEPT, data, len))
		fail(cm, FI_ECONNABORTED, NULL);
	else
		establish(cm, NULL);
	smr_service_unlock();
	return 0;
}

static void cancel_all(struct smr_ep *ep)
{
	struct smr_ep_ctx *ctx = &ep->ctx;
	struct smr_lock *held = smr_lock(ctx->lock);

	/* Relaxed: see is_shut(). */
	atomic_store_explicit(&ep->cm->shut, true, memory_order_relaxed);
	smr_triggers_cancel_all(ctx, FI_TRANSMIT | FI_RECV);
	smr_ep_ctx_disconnect_all(ctx);
	smr_recv_fail_all(ctx, FI_ECANCELED);
	ctx->plain_recvs = false;
	smr_unlock(held);
	smr_ep_ctx_await_writers(ctx);
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct smr_ep *ep = smr_ep_of(&fid->fid);
	struct smr_cm *cm = ep->cm;
	int err;

	if (flags)
		return smr_refuse(-FI_EBADFLAGS, "fi_shutdown takes no flags");
	if (state_of(cm) < CONNECTING)
		return smr_refuse(-FI_ENOTCONN,
				  "the endpoint has no connection "
				  "to shut down; close it instead");
	err = smr_ep_ctx_check(&ep->ctx);
	if (err)
		return err;
	cancel_all(ep);
	smr_service_lock();
	if (state_of(cm) == CONNECTING)
		fail(cm, FI_ECANCELED, NULL);
	else
		smr_cm_sock_finish(&cm->sock);
	smr_service_unlock();
	return 0;
}

static int cm_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct smr_ep *ep = smr_ep_of(&fid->fid);

	if (state_of(ep->cm) == IDLE)
		return smr_refuse(-FI_ENOTCONN, "the endpoint has no peer yet");
	return smr_addr_write(ep->addr_format, &ep->cm->peer, addr, len);
}

struct fi_ops_cm smr_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = smr_ep_setname,
	.getname = smr_ep_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = smr_no_listen,
	.accept = cm_accept,
	.reject = smr_no_reject,
	.shutdown = cm_shutdown,
	.join = smr_no_join,
};

static void destroy(struct smr_cm *cm)
{
	free(cm->outcome);
	free(cm->shutdown);
	free(cm);
}

int smr_cm_open(struct smr_ep *ep, const struct fid *handle)
{
	struct smr_cm_handover handover = {.addr = ep->addr, .fd = -1};
	struct smr_cm *cm = calloc(1, sizeof(*cm));
	int err;

	if (!cm)
		return smr_out_of_memory("a connection");
	cm->outcome = smr_event_reserve(SMR_CM_DATA_MAX);
	cm->shutdown = smr_event_reserve(0);
	if (!cm->outcome || !cm->shutdown)
		err = smr_out_of_memory("a connection");
	else
		err = handle ? smr_pep_hand_over(handle, &handover) : 0;
	if (err) {
		destroy(cm);
		return err;
	}
	cm->ep = ep;
	cm->sock = (struct smr_cm_sock){.watch.fd = handover.fd,
					.received = on_message};
	cm->peer = handover.request.addr;
	cm->peer_name = handover.request.shm;
	enter(cm, handover.fd < 0 ? IDLE : REQUESTED);
	smr_addr_table_init(&cm->table);
	ep->cm = cm;
	ep->addr = handover.addr;
	ep->ctx.map.table = &cm->table;
	ep->ctx.cm_cookie =
		handover.fd < 0 ? smr_unique_id() : handover.request.cm_cookie;
	return 0;
}

void smr_cm_stop(struct smr_ep *ep)
{
	smr_service_lock();
	smr_cm_sock_ignore(&ep->cm->sock);
	smr_service_unlock();
	smr_eq_forget(eq_of(ep), &ep->ep_fid.fid.fid);
}

void smr_cm_close(struct smr_cm *cm)
{
	smr_service_lock();
	smr_cm_sock_close(&cm->sock);
	smr_service_unlock();
	smr_addr_table_destroy(&cm->table);
	destroy(cm);
}
