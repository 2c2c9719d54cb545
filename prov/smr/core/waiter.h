/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Drives the contexts behind a queue or a counter, and sleeps until they or the
 * object's own signal have something new.
 */
#ifndef SMR_CORE_WAITER_H
#define SMR_CORE_WAITER_H

#include <pthread.h>

#include "core/ep_ctx.h"

struct smr_waiter {
	/* They change under both the lock and the context's lock. */
	struct smr_ep_ctx **ctxs;
	size_t count;
	unsigned polls_to_pause;

	struct smr_signal *signal; /* NULL if it is only ever a parent */
	struct smr_waiter *_Atomic parent; /* whose contexts it drives too */
	bool locking;
	atomic_bool serves_mpich;      /* see mpich.h */
	int epolls[SMR_SLEEPER_COUNT]; /* each -1 until it is needed */
	pthread_mutex_t lock;
	pthread_cond_t leader_woke;
	bool has_leader;
};

/* What a thread waits for. It is tested without any context's lock. */
struct smr_condition {
	bool (*holds)(void *arg);
	void *arg;
};

void smr_waiter_init(struct smr_waiter *waiter, struct smr_signal *signal,
		     bool locking);
void smr_waiter_destroy(struct smr_waiter *waiter);

/* An open context may be added more than once; one removal suffices. */
int smr_waiter_add(struct smr_waiter *waiter, struct smr_ep_ctx *ctx);
void smr_waiter_remove(struct smr_waiter *waiter, struct smr_ep_ctx *ctx);

int smr_waiter_adopt(struct smr_waiter *waiter, struct smr_waiter *parent);

/* A descriptor that is readable when a sleep should end, or an error. */
int smr_waiter_fd(struct smr_waiter *waiter, enum smr_sleeper sleeper);

void smr_waiter_progress(struct smr_waiter *waiter);

/* Calls the function for each of the waiter's own contexts, under its lock. */
void smr_waiter_visit(struct smr_waiter *waiter,
		      void (*visit)(struct smr_ep_ctx *ctx));

/* For fi_trywait: 0 if the caller may sleep, else -FI_EAGAIN or an error. */
int smr_waiter_arm(struct smr_waiter *waiter, struct smr_condition condition);

/*
 * Makes progress until the condition holds: spinning at first, then asleep.
 * Gives 0, -FI_ETIMEDOUT, or another error.
 */
int smr_waiter_wait(struct smr_waiter *waiter, struct smr_condition condition,
		    uint64_t deadline);

#endif
