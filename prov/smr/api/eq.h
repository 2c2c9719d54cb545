/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_EQ_H
#define SMR_API_EQ_H

#include <pthread.h>
#include <rdma/fi_eq.h>

#include "api/instances.h"
#include "util/list.h"

/* Event queues: the calls of fi_eq(3), which report connection events. */

struct smr_eq {
	struct fid_eq fid;
	atomic_int refs; /* objects bound to it */
	struct smr_fabric *fabric;
	int fd; /* readable while an event is queued; -1 for FI_WAIT_NONE */
	unsigned fork_depth;

	pthread_mutex_t lock;
	struct dlist events;
	struct dlist errors;
	struct smr_event *last_error; /* whose data the reader may still hold */
};

int smr_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		struct fid_eq **eq, void *context);

/*
 * Allocates an event in advance, so that writing it cannot fail; NULL without
 * memory. Writing consumes it; free() an unused one.
 */
struct smr_event *smr_event_reserve(size_t data_len);

/* Queues a copy of the entry and of its err_data. Thread-safe. */
void smr_eq_write_error(struct smr_eq *eq, struct smr_event *event,
			const struct fi_eq_err_entry *entry);

/* Queues a connection event, and owns its info from then on. Thread-safe. */
void smr_eq_write_cm(struct smr_eq *eq, struct smr_event *event, uint32_t type,
		     const struct fi_eq_cm_entry *entry, const void *data,
		     size_t len);

/* Drops the unread events of an object that closes. The queue may be NULL. */
void smr_eq_forget(struct smr_eq *eq, const struct fid *fid);

/* 0 if the caller may sleep on the descriptor, -FI_EAGAIN if it should read. */
int smr_eq_trywait(struct smr_eq *eq);

#endif
