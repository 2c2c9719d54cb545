/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/eq.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "api/nosys.h"
#include "api/object.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/service.h"

struct smr_event {
	struct dlist link;
	uint32_t type;
	struct fi_eq_err_entry error; /* only .fid is set if it is no error */
	struct fi_info *info;
	size_t len;
	size_t optional; /* trailing bytes that a read may cut off */
	char data[];	 /* the event's entry, or the error's err_data */
};

static struct smr_eq *eq_of(struct fid_eq *fid)
{
	return owner_of(fid, struct smr_eq, fid);
}

static struct smr_event *event_new(const void *data, size_t len)
{
	struct smr_event *event;

	event = len <= INT_MAX ? calloc(1, sizeof(*event) + len) : NULL;
	if (event && len) {
		event->len = len;
		if (data)
			memcpy(event->data, data, len);
	}
	return event;
}

static bool eq_empty(const struct smr_eq *eq)
{
	return dlist_empty(&eq->events) && dlist_empty(&eq->errors);
}

/* A fork closes the descriptor, and the child may reuse its number. */
static int eq_fd(const struct smr_eq *eq)
{
	return eq->fork_depth == smr_fork_depth() ? eq->fd : -1;
}

static void eq_push(struct smr_eq *eq, struct dlist *list,
		    struct smr_event *event)
{
	pthread_mutex_lock(&eq->lock);
	dlist_append(list, &event->link);
	if (eq_fd(eq) >= 0)
		smr_eventfd_raise(eq->fd);
	pthread_mutex_unlock(&eq->lock);
}

/* The caller holds the lock. */
static void eq_unlink(struct smr_eq *eq, struct smr_event *event)
{
	dlist_remove(&event->link);
	if (eq_fd(eq) >= 0 && eq_empty(eq))
		smr_eventfd_clear(eq->fd);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buf,
			size_t len, uint64_t flags)
{
	struct smr_eq *eq = eq_of(fid);
	struct smr_event *event = event_new(buf, len);

	if (!event)
		return -FI_ENOMEM;
	event->type = type;
	eq_push(eq, &eq->events, event);
	return len;
}

struct smr_event *smr_event_reserve(size_t data_len)
{
	return event_new(NULL, sizeof(struct fi_eq_cm_entry) + data_len);
}

void smr_eq_write_error(struct smr_eq *eq, struct smr_event *event,
			const struct fi_eq_err_entry *entry)
{
	event->len = entry->err_data_size;
	if (event->len)
		memcpy(event->data, entry->err_data, event->len);
	event->error = *entry;
	eq_push(eq, &eq->errors, event);
}

void smr_eq_write_cm(struct smr_eq *eq, struct smr_event *event, uint32_t type,
		     const struct fi_eq_cm_entry *entry, const void *data,
		     size_t len)
{
	memcpy(event->data, entry, sizeof(*entry));
	if (len)
		memcpy(event->data + sizeof(*entry), data, len);
	event->len = sizeof(*entry) + len;
	event->type = type;
	event->error.fid = entry->fid;
	event->info = entry->info;
	event->optional = len;
	eq_push(eq, &eq->events, event);
}

static void forget_in(struct smr_eq *eq, struct dlist *list,
		      const struct fid *fid)
{
	dlist_foreach(list, struct smr_event, event, link) {
		if (event->error.fid != fid)
			continue;
		eq_unlink(eq, event);
		fi_freeinfo(event->info);
		free(event);
	}
}

void smr_eq_forget(struct smr_eq *eq, const struct fid *fid)
{
	if (!eq)
		return;
	pthread_mutex_lock(&eq->lock);
	forget_in(eq, &eq->events, fid);
	forget_in(eq, &eq->errors, fid);
	pthread_mutex_unlock(&eq->lock);
}

static ssize_t eq_read_locked(struct smr_eq *eq, uint32_t *type, void *buf,
			      size_t len, uint64_t flags)
{
	struct smr_event *event;

	if (!dlist_empty(&eq->errors))
		return -FI_EAVAIL;
	if (dlist_empty(&eq->events))
		return -FI_EAGAIN;

	event = dlist_first(&eq->events, struct smr_event, link);
	if (len < event->len - event->optional) {
		SMR_WARN(EQ, "the event needs a buffer of %zu bytes, not %zu\n",
			 event->len - event->optional, len);
		return -FI_ETOOSMALL;
	}
	len = MIN(len, event->len);
	if (len)
		memcpy(buf, event->data, len);
	if (type)
		*type = event->type;
	if (!(flags & FI_PEEK)) {
		eq_unlink(eq, event);
		free(event);
	}
	return len;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf,
		       size_t len, uint64_t flags)
{
	struct smr_eq *eq = eq_of(fid);

	pthread_mutex_lock(&eq->lock);
	ssize_t ret = eq_read_locked(eq, type, buf, len, flags);

	pthread_mutex_unlock(&eq->lock);
	if (ret == -FI_EAGAIN)
		smr_service_give_way();
	return ret;
}

/* Copies err_data to the reader's buffer or, without one, points to ours. */
static void error_report(struct smr_event *event, struct fi_eq_err_entry *out)
{
	struct fi_eq_err_entry entry = event->error;

	if (out->err_data && out->err_data_size) {
		entry.err_data = out->err_data;
		entry.err_data_size = MIN(out->err_data_size, event->len);
		memcpy(entry.err_data, event->data, entry.err_data_size);
	} else {
		entry.err_data = event->len ? event->data : NULL;
	}
	*out = entry;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *out,
			  uint64_t flags)
{
	struct smr_eq *eq = eq_of(fid);
	struct smr_event *event = NULL;

	pthread_mutex_lock(&eq->lock);
	if (!dlist_empty(&eq->errors)) {
		event = dlist_first(&eq->errors, struct smr_event, link);
		error_report(event, out);
	}
	if (event && !(flags & FI_PEEK)) {
		eq_unlink(eq, event);
		free(eq->last_error);
		eq->last_error = event;
	}
	pthread_mutex_unlock(&eq->lock);
	return event ? (ssize_t) sizeof(*out) : -FI_EAGAIN;
}

static int eq_check_waitable(const struct smr_eq *eq)
{
	if (eq->fd >= 0)
		return 0;
	SMR_WARN(EQ, "the event queue has no wait object: open it with "
		     "FI_WAIT_UNSPEC or FI_WAIT_FD\n");
	return -FI_EINVAL;
}

/* False after a signal. Bounded, as the program may close our descriptor. */
static bool eq_sleep(struct smr_eq *eq, int timeout)
{
	struct pollfd ready = {.fd = smr_fd_own(eq_fd(eq)), .events = POLLIN};
	unsigned most = ready.fd < 0 ? SMR_BLIND_SLEEP_MS : SMR_SLEEP_MS;

	return poll(&ready, 1, (int) MIN((unsigned) timeout, most)) >= 0;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf,
			size_t len, int timeout, uint64_t flags)
{
	uint64_t deadline = smr_deadline(timeout);
	ssize_t ret = eq_check_waitable(eq_of(fid));

	if (ret)
		return ret;
	/* Another reader may take the event that ended the wait. */
	while ((ret = eq_read(fid, type, buf, len, flags)) == -FI_EAGAIN)
		if (!(timeout = smr_timeout(deadline)) ||
		    !eq_sleep(eq_of(fid), timeout))
			break;
	return ret;
}

int smr_eq_trywait(struct smr_eq *eq)
{
	int ret = eq_check_waitable(eq);

	pthread_mutex_lock(&eq->lock);
	if (!ret && !eq_empty(eq))
		ret = -FI_EAGAIN;
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno,
			       const void *err_data, char *buf, size_t len)
{
	return smr_strerror(prov_errno, buf, len);
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	struct smr_eq *eq = owner_of(fid, struct smr_eq, fid.fid);

	switch (command) {
	case FI_GETWAIT:
		if (eq->fd < 0)
			return -FI_ENODATA;
		*(int *) arg = eq->fd;
		return 0;
	case FI_GETWAITOBJ:
		*(enum fi_wait_obj *) arg =
			eq->fd < 0 ? FI_WAIT_NONE : FI_WAIT_FD;
		return 0;
	default:
		return -FI_ENOSYS;
	}
}

static void events_free(struct dlist *list)
{
	dlist_foreach(list, struct smr_event, event, link)
		free(event);
}

static int eq_close(struct fid *fid)
{
	struct smr_eq *eq = owner_of(fid, struct smr_eq, fid.fid);
	int ret = smr_ref_check_idle(&eq->refs, "event queue");

	if (ret)
		return ret;
	events_free(&eq->events);
	events_free(&eq->errors);
	free(eq->last_error);
	/* A fork has closed it, and the number may be in use again. */
	smr_fd_close(eq_fd(eq));
	pthread_mutex_destroy(&eq->lock);
	smr_ref_put(&eq->fabric->refs);
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = eq_close,
	.bind = smr_no_bind,
	.control = eq_control,
	.ops_open = smr_no_ops_open,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

static int eq_open_wait(struct smr_eq *eq, enum fi_wait_obj wait_obj)
{
	eq->fork_depth = smr_fork_depth();
	switch (wait_obj) {
	case FI_WAIT_NONE:
		eq->fd = -1;
		return 0;
	case FI_WAIT_UNSPEC:
	case FI_WAIT_FD:
	case FI_WAIT_YIELD:
		eq->fd = SMR_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
		if (eq->fd >= 0)
			return 0;
		SMR_WARN(EQ, "cannot make a wait object: %s\n",
			 smr_explain(eq->fd));
		return eq->fd;
	default:
		SMR_WARN(EQ,
			 "wait object %d is not supported: use FI_WAIT_FD\n",
			 wait_obj);
		return -FI_ENOSYS;
	}
}

/* The size is ignored: the queue grows. */
int smr_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		struct fid_eq **out, void *context)
{
	struct smr_eq *eq;
	int ret;

	if (!attr || attr->flags & ~(FI_WRITE | FI_AFFINITY)) {
		SMR_WARN(EQ, "fi_eq_open needs attributes, with no flags but "
			     "FI_WRITE and FI_AFFINITY\n");
		return -FI_EINVAL;
	}
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	ret = eq_open_wait(eq, attr->wait_obj);
	if (ret) {
		free(eq);
		return ret;
	}
	smr_fid_init(&eq->fid.fid, FI_CLASS_EQ, &eq_fid_ops, context);
	eq->fid.ops = &eq_ops;
	eq->fabric = owner_of(fabric, struct smr_fabric, fid);
	pthread_mutex_init(&eq->lock, NULL);
	dlist_init(&eq->events);
	dlist_init(&eq->errors);
	smr_ref_get(&eq->fabric->refs);
	*out = &eq->fid;
	return 0;
}
