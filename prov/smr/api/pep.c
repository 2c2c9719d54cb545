/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/pep.h"

#include <stdlib.h>
#include <string.h>

#include "api/addr.h"
#include "api/compat.h"
#include "api/ep_opt.h"
#include "api/eq.h"
#include "api/info_check.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/fd.h"
#include "base/log.h"

enum listener_state {
	SHUT,
	OPEN,
	PAUSED, /* out of descriptors or memory; retried at the next tick */
};

struct smr_pep {
	struct fid_pep fid;
	struct smr_fabric *fabric;
	struct fi_info *info;
	struct smr_eq *eq;
	struct smr_addr addr;
	unsigned fork_depth;

	/* Under the service lock. */
	struct smr_service_client client;
	struct smr_listener listener;
	enum listener_state state;
	struct dlist requests;
	int request_count;
	int backlog;
	bool listening;
};

/* A connection request, until an endpoint takes it or it is rejected. */
struct request {
	struct fid fid;
	struct smr_pep *pep;
	struct dlist entry;
	struct smr_cm_sock sock;
	struct smr_cm_msg msg;
};

static struct smr_pep *pep_of(struct fid *fid)
{
	return owner_of(fid, struct smr_pep, fid.fid);
}

int smr_cm_check_data(const void *data, size_t len)
{
	if (len <= SMR_CM_DATA_MAX && (data || !len))
		return 0;
	SMR_WARN(EP_CTRL,
		 "connection data is a buffer of at most %d bytes "
		 "(FI_OPT_CM_DATA_SIZE), not %zu; send the rest as a message\n",
		 SMR_CM_DATA_MAX, len);
	return -FI_EINVAL;
}

static void request_end(struct request *request)
{
	smr_cm_sock_close(&request->sock);
	dlist_remove(&request->entry);
	request->pep->request_count--;
	free(request);
}

static int announce(struct request *request)
{
	struct smr_pep *pep = request->pep;
	struct fi_info *info = fi_dupinfo(pep->info);
	struct smr_event *event = smr_event_reserve(request->msg.data_len);
	int err = info && event ? 0 : -FI_ENOMEM;

	if (!err)
		err = smr_addr_attach(info->addr_format, &pep->addr,
				      &info->src_addr, &info->src_addrlen);
	if (!err)
		err = smr_addr_attach(info->addr_format, &request->msg.addr,
				      &info->dest_addr, &info->dest_addrlen);
	if (err) {
		fi_freeinfo(info);
		free(event);
		return err;
	}
	info->handle = &request->fid;
	smr_eq_write_cm(pep->eq, event, FI_CONNREQ,
			&(struct fi_eq_cm_entry){&pep->fid.fid, info},
			request->msg.data, request->msg.data_len);
	return 0;
}

/* If the client disconnects after this, fi_accept reports it. */
static void on_request(struct smr_cm_sock *sock, const struct smr_cm_msg *msg)
{
	struct request *request = owner_of(sock, struct request, sock);

	smr_cm_sock_ignore(sock);
	if (msg && msg->kind == SMR_CM_MSG_REQUEST) {
		request->msg = *msg;
		if (!announce(request))
			return;
		smr_out_of_memory("a connection request");
	}
	request_end(request);
}

static int request_close(struct fid *fid);

static struct fi_ops request_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = request_close,
	.bind = smr_no_bind,
	.control = smr_no_control,
	.ops_open = smr_no_ops_open,
};

static void stop_accepting(struct smr_pep *pep, enum listener_state state)
{
	if (pep->state == OPEN)
		smr_service_unwatch(&pep->listener.watch);
	pep->state = state;
}

static int start_accepting(struct smr_pep *pep)
{
	int err = smr_service_watch(&pep->listener.watch);

	pep->state = err ? PAUSED : OPEN;
	return err;
}

/* A client whose socket we close sees FI_ECONNREFUSED. */
static void accept_request(struct smr_watch *watch)
{
	struct smr_pep *pep = owner_of(watch, struct smr_pep, listener.watch);
	int fd = smr_socket_accept(watch->fd);
	struct request *request = NULL;

	if (fd == -EMFILE || fd == -ENFILE) {
		SMR_WARN(EP_CTRL, "connection requests must wait: %s\n",
			 smr_explain(fd));
		stop_accepting(pep, PAUSED);
	}
	if (fd >= 0 && pep->listening && pep->request_count < pep->backlog)
		request = calloc(1, sizeof(*request));
	if (!request) {
		smr_fd_close(fd);
		return;
	}
	smr_fid_init(&request->fid, FI_CLASS_CONNREQ, &request_fid_ops, NULL);
	request->pep = pep;
	request->sock =
		(struct smr_cm_sock){.watch.fd = fd, .received = on_request};
	dlist_append(&pep->requests, &request->entry);
	pep->request_count++;
	if (smr_cm_sock_listen(&request->sock))
		request_end(request);
}

static void tick(struct smr_service_client *client)
{
	struct smr_pep *pep = owner_of(client, struct smr_pep, client);

	if (pep->state == PAUSED)
		start_accepting(pep);
	if (pep->state == OPEN)
		smr_listener_repair(&pep->listener);
}

static void forked(struct smr_service_client *client)
{
}

/* Applications pass stale handles, so look one up before reading it. */
static struct smr_pep *find(const struct fid *handle, struct request **found)
{
	*found = NULL;
	dlist_foreach(smr_service_clients(), struct smr_service_client, client,
		      entry) {
		struct smr_pep *pep = owner_of(client, struct smr_pep, client);

		if (client->tick != tick)
			continue;
		dlist_foreach(&pep->requests, struct request, request, entry)
			if (&request->fid == handle && !request->sock.listening)
				*found = request;
		if (*found || &pep->fid.fid == handle)
			return pep;
	}
	return NULL;
}

static int refuse_handle(void)
{
	return smr_refuse(-FI_EINVAL,
			  "the handle is no open connection request: use each "
			  "once, before closing its passive endpoint");
}

int smr_pep_hand_over(const struct fid *handle,
		      struct smr_cm_handover *handover)
{
	struct request *request;
	struct smr_pep *pep;

	smr_service_lock();
	pep = find(handle, &request);
	if (pep)
		*handover =
			(struct smr_cm_handover){.addr = pep->addr, .fd = -1};
	if (request) {
		handover->fd = request->sock.watch.fd;
		handover->request = request->msg;
		request->sock.watch.fd = -1;
		request_end(request);
	}
	smr_service_unlock();
	return pep ? 0 : refuse_handle();
}

static int pep_reject(struct fid_pep *fid, struct fid *handle, const void *data,
		      size_t len)
{
	int err = smr_cm_check_data(data, len);
	struct request *request;
	struct smr_pep *pep;

	if (err)
		return err;
	smr_service_lock();
	pep = find(handle, &request);
	if (request) {
		struct smr_cm_msg msg = {.kind = SMR_CM_MSG_REJECT,
					 .shm = pep->addr.name,
					 .addr = pep->addr};

		smr_cm_sock_send(&request->sock, &msg, data, len);
		request_end(request);
	}
	smr_service_unlock();
	return request ? 0 : refuse_handle();
}

static int request_close(struct fid *fid)
{
	return pep_reject(NULL, fid, NULL, 0);
}

/* Accepts from now on, so that a client before fi_listen is refused at once. */
static int take_addr(struct smr_pep *pep, struct smr_addr *addr)
{
	int err;

	smr_service_lock();
	/* After a failure, the next tick opens it again at the old address. */
	stop_accepting(pep, pep->state == SHUT ? SHUT : PAUSED);
	err = smr_addr_claim(pep->info->addr_format, addr, &pep->listener);
	if (!err) {
		pep->addr = *addr;
		err = start_accepting(pep);
	}
	smr_service_unlock();
	return err;
}

static int check_unused(const struct smr_pep *pep)
{
	if (pep->fork_depth != smr_fork_depth())
		return smr_refuse(-FI_EOPBADSTATE,
				  "the passive endpoint belongs to the parent "
				  "process; open a new one after fork");
	if (pep->listening)
		return smr_refuse(-FI_EOPBADSTATE,
				  "the passive endpoint listens already");
	return 0;
}

static int pep_setname(struct fid *fid, void *buf, size_t len)
{
	struct smr_pep *pep = pep_of(fid);
	int err = check_unused(pep);
	struct smr_addr addr;

	if (!err)
		err = smr_addr_read(pep->info->addr_format, buf, len, &addr);
	return err ? err : take_addr(pep, &addr);
}

static int pep_getname(struct fid *fid, void *buf, size_t *len)
{
	struct smr_pep *pep = pep_of(fid);

	return smr_addr_write(pep->info->addr_format, &pep->addr, buf, len);
}

static int pep_listen(struct fid_pep *fid)
{
	struct smr_pep *pep = pep_of(&fid->fid);
	int err = check_unused(pep);

	if (err)
		return err;
	if (!pep->eq)
		return smr_refuse(-FI_ENOEQ,
				  "bind an event queue before fi_listen");
	smr_service_lock();
	pep->listening = true;
	smr_service_unlock();
	return 0;
}

static int pep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_pep *pep = pep_of(fid);

	if (!other || other->fclass != FI_CLASS_EQ || pep->eq)
		return smr_refuse(
			-FI_EINVAL,
			"a passive endpoint binds to one event queue");
	pep->eq = owner_of(other, struct smr_eq, fid.fid);
	smr_ref_get(&pep->eq->refs);
	return 0;
}

static int pep_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!arg || *(int *) arg < 1)
		return smr_refuse(-FI_EINVAL,
				  "FI_BACKLOG takes an int above 0");
	smr_service_lock();
	pep_of(fid)->backlog = *(int *) arg;
	smr_service_unlock();
	return 0;
}

static int pep_getopt(struct fid *fid, int level, int name, void *value,
		      size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return smr_option_give(SMR_CM_DATA_MAX, value, len);
}

static int pep_setopt(struct fid *fid, int level, int name, const void *value,
		      size_t len)
{
	return -FI_ENOPROTOOPT;
}

static void stop(struct smr_pep *pep)
{
	smr_service_lock();
	stop_accepting(pep, SHUT);
	dlist_foreach(&pep->requests, struct request, request, entry)
		request_end(request);
	smr_service_unlock();
	smr_listener_close(&pep->listener);
	smr_service_leave(&pep->client);
}

static int pep_close(struct fid *fid)
{
	struct smr_pep *pep = pep_of(fid);

	if (pep->fork_depth == smr_fork_depth()) {
		stop(pep);
		smr_eq_forget(pep->eq, fid);
	}
	if (pep->eq)
		smr_ref_put(&pep->eq->refs);
	smr_ref_put(&pep->fabric->refs);
	fi_freeinfo(pep->info);
	free(pep);
	return 0;
}

static struct fi_ops pep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = pep_close,
	.bind = pep_bind,
	.control = pep_control,
	.ops_open = smr_no_ops_open,
};

static SMR_WITH_SPARE(fi_ops_ep) pep_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = smr_no_cancel,
		.getopt = pep_getopt,
		.setopt = pep_setopt,
		SMR_NO_EP_CONTEXTS},
	.spare = smr_no_spare,
};

static struct fi_ops_cm pep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = pep_setname,
	.getname = pep_getname,
	.getpeer = smr_no_getpeer,
	.connect = smr_no_connect,
	.listen = pep_listen,
	.accept = smr_no_accept,
	.reject = pep_reject,
	.shutdown = smr_no_shutdown,
	.join = smr_no_join,
};

static int start(struct smr_pep *pep, const struct fi_info *info)
{
	pep->info = fi_dupinfo(info);
	if (!pep->info)
		return -FI_ENOMEM;
	smr_listener_init(&pep->listener, &smr_name_any);
	dlist_init(&pep->requests);
	pep->backlog = SOMAXCONN;
	pep->listener.watch.ready = accept_request;
	pep->client =
		(struct smr_service_client){.tick = tick, .forked = forked};
	pep->fork_depth = smr_fork_depth();
	return smr_service_join(&pep->client);
}

int smr_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		 struct fid_pep **out, void *context)
{
	int err = smr_info_check_endpoint(info);
	struct smr_addr addr;
	struct smr_pep *pep;

	if (!err && smr_info_ep_type(info) != FI_EP_MSG)
		err = smr_refuse(-FI_EINVAL,
				 "a passive endpoint needs an info of "
				 "the type FI_EP_MSG");
	if (!err)
		err = smr_addr_read(info->addr_format, info->src_addr,
				    info->src_addrlen, &addr);
	if (err)
		return err;
	pep = calloc(1, sizeof(*pep));
	if (!pep)
		return smr_out_of_memory("a passive endpoint");
	err = start(pep, info);
	if (!err && (err = take_addr(pep, &addr)))
		stop(pep);
	if (err) {
		fi_freeinfo(pep->info);
		free(pep);
		return err;
	}
	smr_fid_init(&pep->fid.fid, FI_CLASS_PEP, &pep_fid_ops, context);
	pep->fid.ops = &pep_ops.ops;
	pep->fid.cm = &pep_cm_ops;
	pep->fabric = owner_of(fabric, struct smr_fabric, fid);
	smr_ref_get(&pep->fabric->refs);
	*out = &pep->fid;
	return 0;
}
