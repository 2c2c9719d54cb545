/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/service.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/liveness.h"
#include "base/log.h"
#include "util/cancel.h"

#define EVENT_BATCH 16
#define DRAIN_US 1000
#define GIVE_WAY_US 20

/* Keeps a start from overlapping a stop, which must drop the lock to join. */
static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t served;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct dlist clients = {&clients, &clients};

static struct {
	pthread_t thread;
	struct smr_liveness liveness;
	struct hash_table watches;
	int epoll;
	int stop;
	bool running;
	_Atomic bool has_fences; /* relaxed: it publishes no data */
} service;

/* When the service thread should next run, and the epoll set it sleeps on. */
static _Atomic uint64_t due_at = SMR_NEVER;
static _Atomic int sleeps_on = -1;

/* Whether a real-time thread, which could starve the service, has been seen. */
static atomic_bool has_real_time;

void smr_service_lock(void)
{
	pthread_mutex_lock(&lock);
}

void smr_service_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct dlist *smr_service_clients(void)
{
	return &clients;
}

int smr_service_liveness_fd(void)
{
	return service.liveness.fd;
}

bool smr_service_has_fences(void)
{
	return atomic_load_explicit(&service.has_fences, memory_order_relaxed);
}

void smr_fence_everywhere(void)
{
	/* If seccomp now forbids it, wait for the store buffers to drain. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0))
		smr_sleep_us(DRAIN_US);
}

bool smr_service_await(uint64_t deadline)
{
	DEFER_CANCEL();
	struct timespec until = smr_timespec(deadline);

	return !pthread_cond_timedwait(&served, &lock, &until);
}

static int poll_for(int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	return epoll_ctl(smr_fd_own(service.epoll), EPOLL_CTL_ADD,
			 smr_fd_own(fd), &event) ?
		       -errno :
		       0;
}

int smr_service_watch(struct smr_watch *watch)
{
	int err = poll_for(watch->fd);

	if (!err)
		hash_insert(&service.watches, &watch->node, watch->fd);
	return err;
}

void smr_service_unwatch(struct smr_watch *watch)
{
	epoll_ctl(smr_fd_own(service.epoll), EPOLL_CTL_DEL,
		  smr_fd_own(watch->fd), NULL);
	hash_remove(&service.watches, &watch->node);
}

/*
 * Events carry descriptors, not pointers, as a watch may be removed before we
 * get the lock. A new watch on the same number just finds nothing to read.
 * False if the application has closed one of our descriptors.
 */
static bool serve(const struct epoll_event *events, int count)
{
	bool all_ours = count >= 0;

	for (int i = 0; i < count; i++) {
		int fd = events[i].data.fd;
		struct hash_node *node = hash_first(&service.watches, fd);
		struct smr_watch *watch;

		if (!node)
			continue;
		watch = owner_of(node, struct smr_watch, node);
		if (smr_fd_own(fd) < 0)
			all_ours = false;
		else
			watch->ready(watch);
	}
	return all_ours;
}

/* Relaxed, as is every access to these three: they are hints. */
static void expect_to_run_by(uint64_t time)
{
	atomic_store_explicit(&due_at, time, memory_order_relaxed);
}

static bool has_callers(void)
{
	DEFER_CANCEL();
	int epoll = atomic_load_explicit(&sleeps_on, memory_order_relaxed);

	return poll(&(struct pollfd){smr_fd_own(epoll), POLLIN, 0}, 1, 0) > 0;
}

static bool look_for_real_time(void)
{
	struct sched_param param;

	if (sched_getparam(0, &param) || !param.sched_priority)
		return false;
	atomic_store_explicit(&has_real_time, true, memory_order_relaxed);
	return true;
}

/* In an ordinary process it makes no system call, unless the thread is late. */
void smr_service_give_way(void)
{
	uint64_t due = atomic_load_explicit(&due_at, memory_order_relaxed);

	if (due == SMR_NEVER)
		return;
	if (likely(!atomic_load_explicit(&has_real_time,
					 memory_order_relaxed)) &&
	    (smr_now() < due + SMR_TICK / 2 || !look_for_real_time()))
		return;
	if (smr_now() >= due || has_callers())
		smr_sleep_us(GIVE_WAY_US);
}

/* Gives the number of events, or -1 without a descriptor to wait on. */
static int await_events(struct epoll_event *events, uint64_t deadline)
{
	int count;

	atomic_store_explicit(&sleeps_on, service.epoll, memory_order_relaxed);
	expect_to_run_by(deadline);
	count = epoll_wait(smr_fd_own(service.epoll), events, EVENT_BATCH,
			   smr_timeout(deadline));
	if (count < 0 && errno == EINTR)
		count = 0;
	expect_to_run_by(smr_now());
	return count;
}

static void *run(void *unused)
{
	uint64_t next_tick = smr_now() + SMR_TICK;
	struct epoll_event events[EVENT_BATCH];
	int count, err = smr_liveness_hold(&service.liveness);
	bool is_blind = false;

	if (err)
		SMR_WARN(CORE,
			 "peers will not notice if this process dies: %s; "
			 "allow set_robust_list\n",
			 smr_explain(err));
	pthread_setname_np(pthread_self(), "smr-service");
	smr_service_lock();
	for (service.running = true; service.running;) {
		smr_service_unlock();
		pthread_cond_broadcast(&served);
		if (is_blind)
			smr_sleep_us(SMR_BLIND_SLEEP_MS * 1000);
		count = await_events(events, next_tick);
		smr_service_lock();
		is_blind = !serve(events, count);
		if (smr_now() < next_tick)
			continue;
		dlist_foreach(&clients, struct smr_service_client, client,
			      entry)
			client->tick(client);
		next_tick = smr_now() + SMR_TICK;
	}
	smr_service_unlock();
	expect_to_run_by(SMR_NEVER);
	return NULL;
}

int smr_thread_start(pthread_t *thread, void *(*body)(void *), void *arg)
{
	sigset_t all, saved;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(thread, NULL, body, arg);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	/* -EAGAIN would invite the caller to retry for ever. */
	return err == EAGAIN ? -ENOMEM : -err;
}

/*
 * The thread inherits its creator's real-time priority and processors, so a
 * creator that never sleeps would starve it. Without the right to a higher
 * priority, smr_service_give_way() has to do.
 */
static void outrank_creator(void)
{
	struct sched_param param;

	if (!sched_getparam(0, &param) && param.sched_priority &&
	    pthread_setschedprio(service.thread, param.sched_priority + 1))
		look_for_real_time();
}

static void release(void)
{
	smr_fd_close(service.stop);
	smr_fd_close(service.epoll);
	smr_liveness_destroy(&service.liveness);
	hash_destroy(&service.watches);
}

static int start(void)
{
	int err = smr_liveness_create(&service.liveness);

	if (err)
		return err;
	/* Before the thread exists, when registering is still cheap. */
	atomic_store_explicit(&service.has_fences,
			      !syscall(SYS_membarrier,
				       MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED,
				       0, 0),
			      memory_order_relaxed);
	service.epoll = SMR_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
	service.stop = SMR_FD_OPEN(eventfd(0, EFD_CLOEXEC));
	err = MIN(service.epoll, service.stop);
	if (err >= 0)
		err = poll_for(service.stop);
	if (!err)
		err = smr_thread_start(&service.thread, run, NULL);
	if (err) {
		release();
		return err;
	}
	outrank_creator();
	while (!service.running)
		pthread_cond_wait(&served, &lock);
	return 0;
}

static void before_fork(void)
{
	pthread_mutex_lock(&lifecycle);
	smr_service_lock();
}

static void after_fork(void)
{
	smr_service_unlock();
	pthread_mutex_unlock(&lifecycle);
}

static void start_over_in_child(void)
{
	if (service.running)
		release();
	service.running = false;
	dlist_foreach(&clients, struct smr_service_client, client, entry)
		client->forked(client);
	dlist_init(&clients);
	smr_cond_init(&served);
	expect_to_run_by(SMR_NEVER);
	after_fork();
}

static void watch_forks(void)
{
	/* The descriptor list's handlers come first: its lock nests in ours. */
	smr_fork_depth();
	smr_cond_init(&served);
	pthread_atfork(before_fork, after_fork, start_over_in_child);
}

int smr_service_join(struct smr_service_client *client)
{
	DEFER_CANCEL();
	int err = 0;

	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&lifecycle);
	smr_service_lock();
	if (!service.running)
		err = start();
	if (!err)
		dlist_append(&clients, &client->entry);
	smr_service_unlock();
	pthread_mutex_unlock(&lifecycle);
	return err;
}

void smr_service_leave(struct smr_service_client *client)
{
	DEFER_CANCEL();
	bool last;

	pthread_mutex_lock(&lifecycle);
	smr_service_lock();
	dlist_remove(&client->entry);
	last = dlist_empty(&clients);
	service.running = !last;
	smr_service_unlock();
	if (last) {
		smr_eventfd_raise(service.stop);
		pthread_join(service.thread, NULL);
		release();
	}
	pthread_mutex_unlock(&lifecycle);
}
