/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/waiter.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "core/idle.h"

#define POLLS_PER_CLOCK 16

void smr_waiter_init(struct smr_waiter *waiter, struct smr_signal *signal,
		     bool locking)
{
	*waiter = (struct smr_waiter){
		.polls_to_pause = 1, .signal = signal, .locking = locking};
	for (int sleeper = 0; sleeper < SMR_SLEEPER_COUNT; sleeper++) {
		waiter->epolls[sleeper] = -1;
		if (signal)
			signal->fds[sleeper] = -1;
	}
	pthread_mutex_init(&waiter->lock, NULL);
	smr_cond_init(&waiter->leader_woke);
}

void smr_waiter_destroy(struct smr_waiter *waiter)
{
	for (int sleeper = 0; sleeper < SMR_SLEEPER_COUNT; sleeper++) {
		if (waiter->signal)
			smr_fd_close(waiter->signal->fds[sleeper]);
		smr_fd_close(waiter->epolls[sleeper]);
	}
	free(waiter->ctxs);
	pthread_cond_destroy(&waiter->leader_woke);
	pthread_mutex_destroy(&waiter->lock);
}

static struct smr_waiter *parent_of(struct smr_waiter *waiter)
{
	/* Acquire, from smr_waiter_adopt(). */
	return atomic_load_explicit(&waiter->parent, memory_order_acquire);
}

static int watch(int epoll, int fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (fd < 0 || epoll < 0)
		return MIN(fd, 0);
	return epoll_ctl(smr_fd_own(epoll), EPOLL_CTL_ADD, smr_fd_own(fd),
			 &event) &&
			       errno != EEXIST ?
		       -errno :
		       0;
}

static bool is_open(const struct smr_waiter *waiter)
{
	return waiter->epolls[SMR_SLEEPER_INSIDE] >= 0 ||
	       waiter->epolls[SMR_SLEEPER_OUTSIDE] >= 0;
}

static int watch_in_each(const struct smr_waiter *waiter, int fd)
{
	int err = watch(waiter->epolls[SMR_SLEEPER_INSIDE], fd);

	return err ? err : watch(waiter->epolls[SMR_SLEEPER_OUTSIDE], fd);
}

static void unwatch(const struct smr_waiter *waiter, struct smr_ep_ctx *ctx)
{
	for (int sleeper = 0; sleeper < SMR_SLEEPER_COUNT; sleeper++)
		smr_foreach_transport(ctx, transport)
			if (waiter->epolls[sleeper] >= 0)
				epoll_ctl(smr_fd_own(waiter->epolls[sleeper]),
					  EPOLL_CTL_DEL,
					  smr_fd_own(transport->wait_fd), NULL);
}

static int watch_all(struct smr_waiter *waiter, enum smr_sleeper sleeper,
		     int epoll)
{
	struct smr_waiter *parent = parent_of(waiter);
	int *fd = waiter->signal ? &waiter->signal->fds[sleeper] : NULL;
	int err = 0;

	if (fd && *fd < 0)
		*fd = SMR_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (fd)
		err = watch(epoll, *fd);
	if (!err && parent)
		err = watch(epoll, smr_waiter_fd(parent, SMR_SLEEPER_OUTSIDE));
	for (size_t i = 0; i < waiter->count; i++)
		smr_foreach_transport(waiter->ctxs[i], transport)
			err = err ? err : watch(epoll, transport->wait_fd);
	return err;
}

static int open_epoll(struct smr_waiter *waiter, enum smr_sleeper sleeper)
{
	int epoll, err;

	if (waiter->epolls[sleeper] >= 0)
		return waiter->epolls[sleeper];
	epoll = SMR_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
	err = epoll < 0 ? epoll : watch_all(waiter, sleeper, epoll);
	if (err) {
		SMR_WARN(CQ, "cannot make a wait object: %s\n",
			 smr_explain(err));
		smr_fd_close(epoll);
		return err;
	}
	waiter->epolls[sleeper] = epoll;
	return epoll;
}

int smr_waiter_fd(struct smr_waiter *waiter, enum smr_sleeper sleeper)
{
	int fd;

	pthread_mutex_lock(&waiter->lock);
	fd = open_epoll(waiter, sleeper);
	pthread_mutex_unlock(&waiter->lock);
	return fd;
}

static size_t index_of(const struct smr_waiter *waiter,
		       const struct smr_ep_ctx *ctx)
{
	size_t i = 0;

	while (i < waiter->count && waiter->ctxs[i] != ctx)
		i++;
	return i;
}

static int append(struct smr_waiter *waiter, struct smr_ep_ctx *ctx)
{
	struct smr_ep_ctx **ctxs = reallocarray(waiter->ctxs, waiter->count + 1,
						sizeof(struct smr_ep_ctx *));
	int err = 0;

	if (!ctxs)
		return -FI_ENOMEM;
	waiter->ctxs = ctxs;
	smr_foreach_transport(ctx, transport)
		err = err ? err : watch_in_each(waiter, transport->wait_fd);
	if (err) {
		unwatch(waiter, ctx);
		return err;
	}
	ctxs[waiter->count++] = ctx;
	/* Relaxed, with poll_count(). */
	if (ctx->config.serves_mpich)
		atomic_store_explicit(&waiter->serves_mpich, true,
				      memory_order_relaxed);
	/* A thread that already sleeps must wake to arm this context. */
	if (is_open(waiter))
		smr_ep_ctx_wake(ctx, true);
	return 0;
}

int smr_waiter_add(struct smr_waiter *waiter, struct smr_ep_ctx *ctx)
{
	struct smr_lock *held;
	int err = 0;

	pthread_mutex_lock(&waiter->lock);
	held = smr_lock(ctx->lock);
	if (index_of(waiter, ctx) == waiter->count)
		err = append(waiter, ctx);
	smr_unlock(held);
	pthread_mutex_unlock(&waiter->lock);
	return err;
}

void smr_waiter_remove(struct smr_waiter *waiter, struct smr_ep_ctx *ctx)
{
	struct smr_lock *held;
	size_t i;

	pthread_mutex_lock(&waiter->lock);
	held = smr_lock(ctx->lock);
	i = index_of(waiter, ctx);
	if (i < waiter->count) {
		waiter->ctxs[i] = waiter->ctxs[--waiter->count];
		unwatch(waiter, ctx);
	}
	smr_unlock(held);
	pthread_mutex_unlock(&waiter->lock);
}

int smr_waiter_adopt(struct smr_waiter *waiter, struct smr_waiter *parent)
{
	int err = 0;

	pthread_mutex_lock(&waiter->lock);
	if (is_open(waiter))
		err = watch_in_each(waiter,
				    smr_waiter_fd(parent, SMR_SLEEPER_OUTSIDE));
	/* Release, to parent_of(). */
	if (!err)
		atomic_store_explicit(&waiter->parent, parent,
				      memory_order_release);
	pthread_mutex_unlock(&waiter->lock);
	smr_signal_raise(waiter->signal);
	return err;
}

/* A waiter that another thread is busy with is making progress already. */
void smr_waiter_progress(struct smr_waiter *waiter)
{
	for (; waiter; waiter = parent_of(waiter)) {
		if (waiter->locking && pthread_mutex_trylock(&waiter->lock))
			continue;
		for (size_t i = 0; i < waiter->count; i++) {
			struct smr_lock *held = smr_lock(waiter->ctxs[i]->lock);

			smr_ep_ctx_progress(waiter->ctxs[i]);
			smr_unlock(held);
		}
		if (waiter->locking)
			pthread_mutex_unlock(&waiter->lock);
	}
}

void smr_waiter_visit(struct smr_waiter *waiter,
		      void (*visit)(struct smr_ep_ctx *ctx))
{
	if (waiter->locking)
		pthread_mutex_lock(&waiter->lock);
	for (size_t i = 0; i < waiter->count; i++) {
		struct smr_lock *held = smr_lock(waiter->ctxs[i]->lock);

		visit(waiter->ctxs[i]);
		smr_unlock(held);
	}
	if (waiter->locking)
		pthread_mutex_unlock(&waiter->lock);
}

static bool arm_ctxs(struct smr_waiter *waiter)
{
	bool idle = true;

	for (size_t i = 0; i < waiter->count; i++) {
		struct smr_lock *held = smr_lock(waiter->ctxs[i]->lock);

		idle &= smr_ep_ctx_trywait(waiter->ctxs[i]);
		smr_unlock(held);
	}
	return idle;
}

static int arm_locked(struct smr_waiter *waiter, enum smr_sleeper sleeper,
		      struct smr_condition condition)
{
	struct smr_waiter *parent = parent_of(waiter);
	int epoll = open_epoll(waiter, sleeper);
	bool idle;

	if (epoll < 0)
		return epoll;
	idle = arm_ctxs(waiter);
	if (parent) {
		pthread_mutex_lock(&parent->lock);
		idle &= arm_ctxs(parent);
		pthread_mutex_unlock(&parent->lock);
	}
	smr_signal_arm(waiter->signal, sleeper);
	return !condition.holds(condition.arg) && idle ? 0 : -FI_EAGAIN;
}

int smr_waiter_arm(struct smr_waiter *waiter, struct smr_condition condition)
{
	int err;

	pthread_mutex_lock(&waiter->lock);
	err = arm_locked(waiter, SMR_SLEEPER_OUTSIDE, condition);
	pthread_mutex_unlock(&waiter->lock);
	return err;
}

/* This is where a blocking call can be cancelled, with no lock held. */
static void sleep_on(int epoll, uint64_t deadline)
{
	struct epoll_event event;
	unsigned timeout;

	while ((timeout = smr_timeout(deadline))) {
		if (smr_fd_own(epoll) < 0) {
			poll(NULL, 0, (int) MIN(timeout, SMR_BLIND_SLEEP_MS));
			return;
		}
		if (epoll_wait(epoll, &event, 1,
			       (int) MIN(timeout, SMR_SLEEP_MS)))
			return;
	}
}

static void stop_leading(void *arg)
{
	struct smr_waiter *waiter = arg;

	pthread_mutex_lock(&waiter->lock);
	waiter->has_leader = false;
	pthread_cond_broadcast(&waiter->leader_woke);
}

static int lead(struct smr_waiter *waiter, struct smr_condition condition,
		uint64_t deadline)
{
	int err = arm_locked(waiter, SMR_SLEEPER_INSIDE, condition);

	/* If the program has closed our descriptors, sleep_on() polls. */
	if (err && err != -FI_EBADF)
		return err == -FI_EAGAIN ? 0 : err;
	waiter->has_leader = true;
	pthread_mutex_unlock(&waiter->lock);
	pthread_cleanup_push(stop_leading, waiter);
	sleep_on(waiter->epolls[SMR_SLEEPER_INSIDE], deadline);
	pthread_cleanup_pop(true);
	return 0;
}

static void unlock(void *mutex)
{
	pthread_mutex_unlock(mutex);
}

/*
 * One thread at a time sleeps on the descriptor, for the next to arm it would
 * drain a wake-up meant for another. The rest wake when that one does.
 */
static int sleep_once(struct smr_waiter *waiter, struct smr_condition condition,
		      uint64_t deadline)
{
	struct timespec until = smr_timespec(deadline);
	volatile int err = 0; /* as the next macro may use setjmp */

	pthread_mutex_lock(&waiter->lock);
	pthread_cleanup_push(unlock, &waiter->lock);
	if (!waiter->has_leader)
		err = lead(waiter, condition, deadline);
	else if (!condition.holds(condition.arg))
		pthread_cond_timedwait(&waiter->leader_woke, &waiter->lock,
				       &until);
	pthread_cleanup_pop(true);
	return err;
}

static bool spin(struct smr_waiter *waiter, struct smr_condition condition,
		 uint64_t deadline)
{
	uint64_t end = smr_now() + smr_settings.spin_us * SMR_USEC;
	unsigned polls_to_pause = POLLS_PER_CLOCK;

	end = MIN(end, deadline);
	do {
		for (int i = 0; i < POLLS_PER_CLOCK; i++) {
			smr_waiter_progress(waiter);
			if (condition.holds(condition.arg))
				return true;
			if (!--polls_to_pause)
				polls_to_pause = smr_idle_pause();
		}
	} while (smr_now() < end);
	return false;
}

int smr_waiter_wait(struct smr_waiter *waiter, struct smr_condition condition,
		    uint64_t deadline)
{
	int err = 0;

	while (!err && !spin(waiter, condition, deadline))
		err = smr_now() < deadline ?
			      sleep_once(waiter, condition, deadline) :
			      -FI_ETIMEDOUT;
	return err;
}
