/* SPDX-License-Identifier: BSD-2-Clause */
/* When the carrier is read, how a thread sleeps on it, and how it closes. */
#include "net/net.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/fd.h"
#include "base/route.h"
#include "net/conn_mgr.h"
#include "net/op.h"

/*
 * Reading the carrier costs as much as a hundred polls of shared memory. So it
 * is read at every poll only for a while after traffic, and otherwise seldom.
 */
#define ACTIVE_TIME (500 * SMR_USEC)
#define IDLE_GAP (12 * SMR_USEC)
#define POLL_INTERVAL_MAX 512

/* The longest sleep while no descriptor would announce that we can go on. */
#define SHORT_SLEEP SMR_MSEC

/* Bounds the service thread's work for one context in one tick. */
#define SERVICE_POLLS 256

/* A close waits this long for a silent peer to answer its BYE. */
#define CLOSE_PATIENCE (2 * SMR_SEC)
#define CLOSE_PAUSE_US 200

/*
 * A close waits this long for pieces that are still arriving. Longer would not
 * help, since a peer that has had our BYE then cancels its sends.
 */
#define PIECE_PATIENCE (2 * SMR_TICK)

static bool poll_once(struct smr_net *net, uint64_t now)
{
	struct smr_net_links *links = &net->links;
	bool moved;

	smr_net_lock(net);
	net->polled_at = now;
	smr_net_links_tick(links, now);
	if (unlikely(net->seen_ticks != links->ticks)) {
		net->seen_ticks = links->ticks;
		smr_net_conns_tick(net);
	}
	moved = smr_net_links_poll(links, true);
	moved |= smr_net_conns_progress(net);
	smr_net_unlock(net);
	if (moved || net->has_sent)
		net->active_at = now;
	net->has_sent = false;
	return moved;
}

static void progress(struct smr_transport *transport)
{
	poll_once(smr_net_of(transport), smr_now());
}

/* Follows the pace of the polls, which may be nanoseconds or seconds apart. */
static unsigned poll_at_times(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);
	uint64_t now = smr_now(), gap = now - net->looked_at;
	bool is_active = net->has_sent || net->pieces ||
			 now - net->active_at < ACTIVE_TIME;

	net->looked_at = now;
	if (is_active || now - net->polled_at >= IDLE_GAP)
		is_active |= poll_once(net, now);
	if (is_active || gap > 4 * IDLE_GAP)
		net->poll_interval = 1;
	else if (gap > IDLE_GAP / 2)
		net->poll_interval = MAX(net->poll_interval / 2, 1);
	else if (gap < IDLE_GAP / 4 && net->poll_interval < POLL_INTERVAL_MAX)
		net->poll_interval *= 2;
	return net->poll_interval;
}

static void set_timer(struct smr_net *net, uint64_t period)
{
	struct itimerspec timer = {smr_timespec(period), smr_timespec(period)};

	if (period == net->timer_period)
		smr_eventfd_clear(net->timer_fd);
	else
		timerfd_settime(smr_fd_own(net->timer_fd), 0, &timer, NULL);
	net->timer_period = period;
}

static bool trywait(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);
	struct smr_net_links *links = &net->links;
	bool idle;

	smr_net_lock(net);
	idle = !poll_once(net, smr_now()) &&
	       smr_carrier_trywait(&links->carrier) &&
	       !smr_net_links_have_news(links);
	/* The last errors of a carrier that is shut would end every sleep. */
	if (unlikely(!links->carrier.ep))
		epoll_ctl(smr_fd_own(transport->wait_fd), EPOLL_CTL_DEL,
			  links->carrier.wait_fd, NULL);
	if (idle)
		set_timer(net, links->carrier.wait_fd < 0 ||
					       !dlist_empty(&links->busy) ?
				       SHORT_SLEEP :
				       SMR_TICK);
	smr_net_unlock(net);
	return idle;
}

/*
 * Runs on the service thread. A rank may compute for hours without a poll, and
 * its peers must still be able to tell it from one that has died.
 */
static void keep_alive(struct smr_service_client *client)
{
	struct smr_net *net = owner_of(client, struct smr_net, client);
	uint64_t now = smr_now();
	bool has_news = false;

	if (pthread_mutex_trylock(&net->lock))
		return;
	if (net->polled_at + SMR_TICK / 2 < now) {
		/* A new connection takes the carrier several empty polls. */
		for (int i = 0, empty = 0; i < SERVICE_POLLS && empty < 4; i++)
			empty += !smr_net_links_poll(&net->links, false);
		smr_net_links_tick(&net->links, now);
		has_news = smr_net_links_have_news(&net->links);
	}
	pthread_mutex_unlock(&net->lock);
	if (has_news)
		smr_ep_ctx_wake(net->base.ctx, false);
}

/* The shared memory transport makes a child's calls fail before they get here.
 */
static void forked(struct smr_service_client *client)
{
}

static int open_net(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);
	int err = smr_service_join(&net->client);

	net->has_joined = !err;
	if (!err)
		smr_log_report("carrier %s",
			       net->links.carrier.info->fabric_attr->prov_name);
	return err;
}

static void rebind(struct smr_transport *transport)
{
}

static void disconnect(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);

	smr_net_lock(net);
	smr_net_conns_close(net);
	smr_net_unlock(net);
}

/* The connections limit how long they wait for their pieces. */
static void await_writers(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);

	for (;; smr_sleep_us(CLOSE_PAUSE_US)) {
		struct smr_lock *held = smr_lock(transport->ctx->lock);
		bool done = dlist_empty(&net->ending);

		if (!done)
			progress(transport);
		smr_unlock(held);
		if (done)
			return;
	}
}

/* A send completes before it arrives, and closing the carrier could lose it. */
static void drain(struct smr_net *net)
{
	struct smr_net_links *links = &net->links;
	uint64_t deadline = smr_now() + CLOSE_PATIENCE;
	size_t before = SIZE_MAX, pauses = links->pauses;

	while ((links->farewells || !dlist_empty(&links->busy)) &&
	       smr_now() < deadline) {
		size_t left = links->farewells - links->carrier.send_room;

		/* A peer that restarts will take our last packets later. */
		if (left != before || links->pauses != pauses)
			deadline = smr_now() + CLOSE_PATIENCE;
		before = left;
		pauses = links->pauses;
		if (!smr_net_links_poll(links, false))
			smr_sleep_us(CLOSE_PAUSE_US);
		dlist_foreach(&links->open, struct smr_net_link, link, entry)
			smr_net_link_close(links, link);
	}
}

/*
 * libfabric 1.17's tcp;ofi_rxm crashes if it closes with a piece half received.
 * So those that have begun get time to arrive, and the others are cancelled.
 */
static void finish_incoming_pieces(struct smr_net *net)
{
	struct smr_net_links *links = &net->links;
	struct smr_carrier *carrier = &links->carrier;
	size_t count = smr_carrier_cancel_incoming_pieces(carrier);
	size_t full_room = carrier->piece_room + count;
	uint64_t deadline = smr_now() + PIECE_PATIENCE;

	while (carrier->piece_room < full_room && smr_now() < deadline)
		if (!smr_net_links_poll(links, false))
			smr_sleep_us(CLOSE_PAUSE_US);
}

/* Once the service thread has left, only this thread uses the links. */
static void close_net(struct smr_transport *transport)
{
	DEFER_CANCEL();
	struct smr_net *net = smr_net_of(transport);
	struct smr_lock *held;

	if (net->has_joined)
		smr_service_leave(&net->client);
	net->has_joined = false;
	held = smr_lock(transport->ctx->lock);
	disconnect(transport);
	drain(net);
	finish_incoming_pieces(net);
	smr_carrier_shut(&net->links.carrier);
	disconnect(transport);
	while (poll_once(net, smr_now()))
		;
	smr_unlock(held);
}

static void destroy(struct smr_transport *transport)
{
	struct smr_net *net = smr_net_of(transport);

	if (net->has_joined)
		smr_service_leave(&net->client);
	smr_fd_close(transport->wait_fd);
	smr_fd_close(net->timer_fd);
	smr_net_links_destroy(&net->links);
	bufpool_destroy(&net->ops);
	pthread_mutex_destroy(&net->lock);
	free(net);
}

static const struct smr_transport_ops net_ops = {
	.open = open_net,
	.rebind = rebind,
	.contact = smr_net_contact,
	.connect = smr_net_connect,
	.progress = progress,
	.poll_at_times = poll_at_times,
	.trywait = trywait,
	.disconnect = disconnect,
	.await_writers = await_writers,
	.close = close_net,
	.destroy = destroy,
};

static int watch(int epoll, int fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	return fd >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? -errno :
									0;
}

static int open_wait_fd(struct smr_net *net)
{
	int epoll = SMR_FD_OPEN(epoll_create1(EPOLL_CLOEXEC)), err;

	net->base.wait_fd = epoll;
	net->timer_fd = SMR_FD_OPEN(
		timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	err = MIN(MIN(epoll, net->timer_fd), 0);
	if (!err)
		err = watch(epoll, net->timer_fd);
	if (!err)
		err = watch(epoll, net->links.carrier.wait_fd);
	if (err)
		SMR_WARN(EP_CTRL, "cannot make a wait object: %s\n",
			 smr_explain(err));
	return err;
}

int smr_net_create(struct smr_ep_ctx *ctx, struct fi_info *carrier,
		   struct smr_route *route, struct smr_transport **transport)
{
	struct smr_net *net = malloc(sizeof(*net));
	int err;

	if (!net)
		return smr_out_of_memory("an endpoint");
	*net = (struct smr_net){
		.base = {.ops = &net_ops, .ctx = ctx},
		.client = {.tick = keep_alive, .forked = forked},
		.next_tag = smr_unique_id(),
		.poll_interval = 1,
	};
	smr_route_generate(route);
	err = smr_net_links_open(&net->links, carrier, route);
	if (err) {
		free(net);
		return err;
	}
	net->links.deliver = smr_net_deliver;
	net->links.rank = ctx->rank;
	pthread_mutex_init(&net->lock, NULL);
	dlist_init(&net->base.work);
	dlist_init(&net->conns);
	dlist_init(&net->ending);
	bufpool_init(&net->ops,
		     &(struct bufpool_attr){.size = sizeof(struct smr_net_op),
					    .chunk_count = 16,
					    .max_count = UINT32_MAX});
	err = open_wait_fd(net);
	if (err)
		destroy(&net->base);
	else
		*transport = &net->base;
	return err;
}
