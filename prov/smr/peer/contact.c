/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/contact.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "base/log.h"
#include "peer/errand.h"

/*
 * Each open call costs a descriptor, so a station has few at a time. One that
 * a stopped peer leaves unanswered makes way for others, and is placed again.
 */
#define CALLS_MAX 16
#define CALL_PATIENCE (500 * SMR_MSEC)

void smr_call_end(struct smr_call *call)
{
	if (!call)
		return;
	if (call->link)
		call->link->call = NULL;
	smr_service_unwatch(&call->watch);
	smr_fd_close(call->watch.fd);
	dlist_remove(&call->entry);
	free(call);
}

void smr_calls_end(struct smr_station *station)
{
	dlist_foreach(&station->calls, struct smr_call, call, entry)
		smr_call_end(call);
}

/* Makes sure that the other end is this user's, and then takes over fd. */
static int call_begin(struct smr_station *station, int fd,
		      void (*ready)(struct smr_watch *),
		      struct smr_call **begun)
{
	int pid = smr_socket_identify(fd);
	struct smr_call *call = pid < 0 ? NULL : calloc(1, sizeof(*call));
	int err = pid < 0 ? pid : -ENOMEM;

	if (call) {
		call->watch = (struct smr_watch){.fd = fd, .ready = ready};
		err = smr_service_watch(&call->watch);
	}
	if (err || !call) {
		free(call);
		return err;
	}
	call->station = station;
	call->pid = pid;
	call->placed = smr_now();
	dlist_append(&station->calls, &call->entry);
	*begun = call;
	return 0;
}

static void refuse(const struct smr_station *station, int fd, int err)
{
	struct smr_greeting greeting =
		smr_greeting_of(station, SMR_ERRAND_LINK);

	if (err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EFBIG)
		SMR_WARN(EP_CTRL, "%s turns a peer away: %s\n",
			 station->name.text, smr_explain(err));
	greeting.refusal = -err;
	smr_socket_send(fd, &greeting, sizeof(greeting), &(struct smr_fds){0});
}

/* -EAGAIN while nothing has come; the caller closes the descriptors. */
static int receive(struct smr_call *call, struct smr_visit *visit)
{
	struct smr_greeting *greeting = &visit->greeting;
	ssize_t len = smr_socket_receive(call->watch.fd, greeting,
					 sizeof(*greeting), &visit->fds);

	/* A refusal that left our greeting unread comes after the reset. */
	if (len == -ECONNRESET)
		len = smr_socket_receive(call->watch.fd, greeting,
					 sizeof(*greeting), &visit->fds);
	if (len <= 0)
		return len ? (int) len : -ECONNREFUSED;
	return smr_greeting_check(greeting, len);
}

static void answer(struct smr_watch *watch)
{
	struct smr_call *call = owner_of(watch, struct smr_call, watch);
	struct smr_visit visit;
	int err = receive(call, &visit);

	if (err == -EAGAIN)
		return;
	SMR_FAULT("greeting-received");
	if (!err && visit.greeting.callee &&
	    visit.greeting.callee != call->station->incarnation)
		err = -ECONNREFUSED;
	if (!err)
		err = smr_errands[visit.greeting.errand].grant(call, &visit);
	if (err)
		refuse(call->station, watch->fd, err);
	smr_fds_close(&visit.fds);
	if (err || !call->awaits_report)
		smr_call_end(call);
}

static void hear_answer(struct smr_watch *watch)
{
	struct smr_call *call = owner_of(watch, struct smr_call, watch);
	struct smr_visit visit;
	int err = receive(call, &visit);

	if (err == -EAGAIN)
		return;
	if (!err)
		err = -(int) visit.greeting.refusal;
	if (!err)
		err = smr_errands[call->errand].take(call, &visit);
	if (err)
		smr_errands[call->errand].fail(call->link, err);
	smr_fds_close(&visit.fds);
	smr_call_end(call);
}

int smr_contact_reserve_fd(struct smr_station *station)
{
	station->spare_fd = SMR_FD_OPEN(
		fcntl(smr_fd_own(station->alarm), F_DUPFD_CLOEXEC, 0));
	return MIN(station->spare_fd, 0);
}

static void turn_away(const struct smr_station *station, int fd, int err)
{
	if (fd >= 0 && smr_socket_identify(fd) >= 0)
		refuse(station, fd, err);
	smr_fd_close(fd);
}

void smr_contact_accept(struct smr_watch *listener)
{
	struct smr_station *station =
		owner_of(listener, struct smr_station, listener);
	int err, fd = smr_socket_accept(listener->fd);
	struct smr_call *call;

	/* Left in the backlog, the caller would wait and we would spin. */
	if (fd == -EMFILE || fd == -ENFILE) {
		smr_fd_close(station->spare_fd);
		turn_away(station, smr_socket_accept(listener->fd), fd);
		smr_contact_reserve_fd(station);
	}
	if (fd < 0)
		return;
	err = call_begin(station, fd, answer, &call);
	if (err)
		turn_away(station, fd, err);
	else
		answer(&call->watch);
}

/* How many calls of ours are open, after giving up one that is overdue. */
static unsigned trim_calls(struct smr_station *station)
{
	struct smr_call *oldest = NULL;
	unsigned count = 0;

	dlist_foreach(&station->calls, struct smr_call, call, entry)
		if (call->link && !count++)
			oldest = call;
	if (count < CALLS_MAX || smr_now() - oldest->placed < CALL_PATIENCE)
		return count;
	smr_errands[oldest->errand].fail(oldest->link, -EAGAIN);
	smr_call_end(oldest);
	return count - 1;
}

static int dial(struct smr_station *station, const struct smr_name *name,
		struct smr_call **call)
{
	unsigned open_calls = trim_calls(station);
	struct smr_socket_address address;
	int err, fd;

	if (open_calls >= CALLS_MAX)
		return -EAGAIN;
	smr_address_of_name(&address, name);
	fd = smr_socket_connect(&address, SOCK_SEQPACKET);
	if (fd < 0)
		return fd == -EMFILE && open_calls ? -EAGAIN : fd;
	err = call_begin(station, fd, hear_answer, call);
	if (err)
		smr_fd_close(fd);
	return err;
}

static int ask(struct smr_call *call, struct smr_link *link,
	       enum smr_errand errand)
{
	int err = smr_errands[errand].ask(call->watch.fd, link, errand);

	/* A callee that hung up has left its reason, or has gone. */
	if (err && err != -EPIPE && err != -ECONNRESET) {
		smr_call_end(call);
		return err;
	}
	call->errand = errand;
	call->link = link;
	link->call = call;
	SMR_FAULT("greeting-sent");
	return 0;
}

static void await_answer(const struct smr_link *link, uint64_t deadline)
{
	while (link->call && smr_service_await(deadline))
		;
}

static int call_for_link(struct smr_station *station,
			 const struct smr_name *name)
{
	struct smr_link *link;
	struct smr_call *call;
	int err = dial(station, name, &call);

	if (err)
		return err;
	err = smr_link_create(station, name, &link);
	if (err) {
		smr_call_end(call);
		return err;
	}
	err = ask(call, link, SMR_ERRAND_LINK);
	if (err)
		smr_link_destroy(link);
	return err;
}

/* During the wait another thread may take the link as news, and free it. */
static void await_link(struct smr_station *station, const struct smr_name *name,
		       uint64_t deadline)
{
	const struct smr_link *link;

	while ((link = smr_link_find(station, name, 0)) && link->call &&
	       smr_service_await(deadline))
		;
}

int smr_contact_link(struct smr_station *station, const struct smr_name *name,
		     uint64_t deadline)
{
	int err = 0;

	smr_service_lock();
	if (!smr_link_find(station, name, 0)) {
		err = call_for_link(station, name);
		await_link(station, name, deadline);
	}
	smr_service_unlock();
	return err;
}

static int run_errand(struct smr_link *link, enum smr_errand errand,
		      uint64_t deadline)
{
	struct smr_call *call;
	int err = dial(link->station, &link->peer.name, &call);

	if (!err)
		err = ask(call, link, errand);
	if (!err)
		await_answer(link, deadline);
	return err;
}

int smr_contact_segment(struct smr_link *link, uint64_t deadline)
{
	return run_errand(link, SMR_ERRAND_SEGMENT, deadline);
}

int smr_contact_keys(struct smr_link *link, uint64_t deadline)
{
	int err = 0;

	if (likely(smr_keys_are_mapped(&link->keys)))
		return 0;
	if (link->keys_refused)
		return -ENOKEY;
	smr_service_lock();
	if (!smr_keys_are_mapped(&link->keys) && !link->keys_error &&
	    !link->call)
		err = run_errand(link, SMR_ERRAND_KEYS, deadline);
	link->keys_refused = link->keys_error;
	if (!err && !smr_keys_are_mapped(&link->keys))
		err = link->keys_error ? link->keys_error : -EAGAIN;
	smr_service_unlock();
	return err;
}

int smr_contact_deep(struct smr_link *link)
{
	int err = -EAGAIN;

	smr_service_lock();
	if (link->deep || link->deep_refused)
		err = link->deep ? 0 : -ENOSPC;
	else if (!link->call)
		run_errand(link, SMR_ERRAND_DEEP, 0);
	smr_service_unlock();
	return err;
}

void smr_contact_forget_deep(struct smr_link *link)
{
	smr_service_lock();
	smr_deep_pool_unmap(link->deep);
	link->deep = NULL;
	link->deep_refused = true;
	smr_service_unlock();
}

void smr_contact_report(struct smr_station *station,
			const struct smr_report *report)
{
	smr_service_lock();
	dlist_foreach(&station->calls, struct smr_call, call, entry) {
		if (!call->awaits_report)
			continue;
		smr_socket_send(call->watch.fd, report,
				smr_report_size(report->item_count),
				&(struct smr_fds){0});
		smr_call_end(call);
	}
	smr_service_unlock();
}
