/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_SERVICE_H
#define SMR_BASE_SERVICE_H

/*
 * The service thread: one per process, while an endpoint or shared object is
 * open. It serves control sockets, holds the liveness word, and calls each
 * client every SMR_TICK. Otherwise it sleeps, with all signals blocked.
 *
 * One lock protects all that it shares with other threads. Callbacks run under
 * that lock. The data path takes it only to ask a peer for something new: a
 * connection, its key table, its bulk pool or a segment of its heap.
 */

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "util/hash.h"
#include "util/list.h"

#define SMR_TICK (200 * SMR_MSEC)

struct smr_service_client {
	struct dlist entry;
	void (*tick)(struct smr_service_client *client);
	/* Runs in a new child, which has no service thread. */
	void (*forked)(struct smr_service_client *client);
};

/* A descriptor to be served whenever it is readable. */
struct smr_watch {
	struct hash_node node;
	int fd;
	void (*ready)(struct smr_watch *watch);
};

/* These two take the lock themselves. */
int smr_service_join(struct smr_service_client *client);
void smr_service_leave(struct smr_service_client *client);

void smr_service_lock(void);
void smr_service_unlock(void);

/*
 * For a thread that polls, to call now and then. If it has a real-time priority
 * and the service thread has work, it sleeps for a moment to let that one run.
 */
void smr_service_give_way(void);

/* The rest needs the lock. */
struct dlist *smr_service_clients(void);
int smr_service_watch(struct smr_watch *watch);
void smr_service_unwatch(struct smr_watch *watch);

/* Waits until the thread has served something. False after the deadline. */
bool smr_service_await(uint64_t deadline);

int smr_service_liveness_fd(void);

/* Whether this process both obeys and can issue smr_fence_everywhere(). */
bool smr_service_has_fences(void);

/* Acts as a full fence in every running thread of such processes. */
void smr_fence_everywhere(void);

/* Starts a thread that no signal is delivered to. Gives a negative errno. */
int smr_thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

#endif
