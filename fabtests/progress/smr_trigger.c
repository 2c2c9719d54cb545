/* SPDX-License-Identifier: BSD-2-Clause */
/* Aliases and triggered operations. */
#include <poll.h>
#include <rdma/fi_trigger.h>

#include "harness/harness.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_TRIGGER)
#define KEY 7

static struct fi_triggered_context when(struct fid_cntr *cntr, size_t threshold)
{
	return (struct fi_triggered_context){
		.event_type = FI_TRIGGER_THRESHOLD,
		.trigger.threshold = {cntr, threshold}};
}

static struct fid_cntr *open_counter(struct ft_ep *ep)
{
	struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fid_cntr *cntr;

	FT_OK(fi_cntr_open(ep->domain, &attr, &cntr, NULL));
	return cntr;
}

static void alias_has_its_own_flags(void)
{
	struct ft_ep *ep = ft_open(.selective = FI_TRANSMIT, .disabled = true);
	struct fid_ep *loud = NULL, *quiet = NULL;
	size_t len = FT_NAME_SIZE;
	uint64_t flags = FI_TRANSMIT;

	FT_OK(fi_ep_alias(ep->fid, &loud, FI_TRANSMIT | FI_COMPLETION));
	FT_OK(fi_ep_alias(loud, &quiet, FI_TRANSMIT));
	FT_OK(fi_enable(ep->fid));
	FT_OK(fi_getname(&loud->fid, ep->name, &len));
	ft_insert(ep, ep->name);
	FT_POST(fi_send(ep->fid, "a", 1, NULL, 0, ep));
	FT_POST(fi_send(quiet, "b", 1, NULL, 0, quiet));
	FT_POST(fi_send(loud, "c", 1, NULL, 0, loud));
	FT_CHECK(ft_next(&ep->tx).context == loud);
	ft_expect_none(&ep->tx);
	for (int wanted = 'a'; wanted <= 'c'; wanted++) {
		char got;

		FT_POST(fi_recv(loud, &got, 1, NULL, FI_ADDR_UNSPEC, &got));
		ft_await(&ep->rx, &got);
		FT_EQ(got, wanted);
	}
	FT_OK(fi_control(&loud->fid, FI_GETOPSFLAG, &flags));
	FT_EQ(flags, FI_COMPLETION);
	FT_OK(fi_close(&loud->fid));
	FT_RETURNS(fi_close(&ep->fid->fid), -FI_EBUSY);
	FT_OK(fi_close(&quiet->fid));
}

static void bad_aliases(void)
{
	struct ft_ep *ep = ft_open(0);
	struct fid_ep *alias = NULL;

	FT_RETURNS(fi_ep_alias(ep->fid, &alias, FI_COMPLETION), -FI_EINVAL);
	FT_RETURNS(fi_ep_alias(ep->fid, &alias, FI_TRANSMIT | FI_RECV),
		   -FI_EINVAL);
	FT_RETURNS(fi_ep_alias(ep->fid, &alias, FI_TRANSMIT | FI_PEEK),
		   -FI_EBADFLAGS);
}

/* By threshold, then as posted; an injected buffer is free at once. */
static void order_of_thresholds(void)
{
	static const uint64_t thresholds[] = {3, 1, 2, 1, 9};
	static const uint64_t order[] = {1, 3, 2, 0};
	struct ft_ep *ep = ft_join(.caps = CAPS);
	struct fid_cntr *cntr = open_counter(ep);
	struct fi_triggered_context contexts[FT_COUNT(thresholds)];
	uint64_t n;

	for (n = 0; n < FT_COUNT(thresholds); n++) {
		contexts[n] = when(cntr, thresholds[n]);
		ft_send(ep, &n, 8, 0, .context = &contexts[n],
			.flags = FI_TRIGGER | FI_INJECT);
	}
	FT_OK(fi_cntr_adderr(cntr, 20));
	ft_expect_none(&ep->tx);
	FT_OK(fi_cntr_add(cntr, 5));
	FT_OK(fi_cntr_set(cntr, 0));
	for (size_t i = 0; i < FT_COUNT(order); i++) {
		FT_CHECK(ft_next(&ep->tx).context == &contexts[order[i]]);
		ft_recv(ep, &n, 8, FI_ADDR_UNSPEC);
		ft_await(&ep->rx, &n);
		FT_EQ(n, order[i]);
	}
	ft_expect_none(&ep->tx);
	FT_RETURNS(fi_close(&cntr->fid), -FI_EBUSY);
	FT_OK(fi_cancel(&ep->fid->fid, &contexts[4]));
	ft_await_error(&ep->tx, &contexts[4], FI_ECANCELED);
	FT_OK(fi_close(&cntr->fid));
}

/* Rank 0 passes a message back without seeing it, asleep or not calling. */
static void relay(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .counters = FI_SEND | FI_RECV,
				   .progress = ft_arg, .wait = FI_WAIT_UNSPEC);
	struct fi_triggered_context context = when(ep->cntr[FT_RECVS], 1);
	void *buf = ft_alloc(FT_LONG);

	if (ft_rank) {
		ft_barrier_idle();
		ft_await_asleep(0);
		ft_send_checked(ep, 0, FT_LONG, 1);
		ft_recv_checked(ep, 0, FT_LONG, 1);
		ft_barrier_idle();
		return;
	}
	ft_recv(ep, buf, FT_LONG, FI_ADDR_UNSPEC, .tag = 1);
	ft_send(ep, buf, FT_LONG, 1, .tag = 1, .flags = FI_TRIGGER,
		.context = &context);
	ft_barrier_idle();
	if (ft_arg == FI_PROGRESS_MANUAL)
		FT_OK(fi_cntr_wait(ep->cntr[FT_SENDS], 1, -1));
	ft_barrier_idle();
	ft_await(&ep->tx, &context);
}

/* Each completion sets off the next operation, through an alias. */
static void chain_of_accesses(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS, .counters = FI_WRITE);
	struct fid_cntr *writes = ep->cntr[FT_WRITES];
	struct fi_triggered_context write = when(writes, 0),
				    add = when(writes, 1),
				    read = when(writes, 2);
	uint64_t word = 0, forty = 40, two = 2, got = 0;
	fi_addr_t peer = !ft_rank;
	struct fid_ep *alias = NULL;

	ft_register(ep, &word, 8, FT_REMOTE, KEY);
	FT_OK(fi_ep_alias(ep->fid, &alias, FI_TRANSMIT | FI_TRIGGER));
	ft_barrier();
	FT_OK(fi_read(alias, &got, 8, NULL, peer, 0, KEY, &read));
	FT_OK(fi_atomic(alias, &two, 1, NULL, peer, 0, KEY, FI_UINT64, FI_SUM,
			&add));
	FT_OK(fi_write(alias, &forty, 8, NULL, peer, 0, KEY, &write));
	ft_await(&ep->tx, &read);
	FT_EQ(got, 42);
	FT_OK(fi_close(&alias->fid));
	ft_barrier();
}

/* More fall due at once than the queue to the peer holds. */
static void many_at_once(void)
{
	static struct fi_triggered_context contexts[5000];
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	struct fid_cntr *cntr = open_counter(ep);
	struct fid_ep *alias = NULL;
	uint64_t got;

	FT_OK(fi_ep_alias(ep->fid, &alias,
			  FI_TRANSMIT | FI_TRIGGER | FI_INJECT));
	for (uint64_t n = 0; ft_rank && n < FT_COUNT(contexts); n++) {
		contexts[n] = when(cntr, 1);
		FT_OK(fi_send(alias, &n, 8, NULL, 0, &contexts[n]));
	}
	ft_expect_none(&ep->tx);
	FT_OK(fi_cntr_add(cntr, 1));
	ft_barrier_idle();
	for (uint64_t n = 0; !ft_rank && n < FT_COUNT(contexts); n++) {
		ft_recv(ep, &got, 8, FI_ADDR_UNSPEC, .untagged = true);
		ft_await(&ep->rx, &got);
		FT_EQ(got, n);
	}
	ft_drain(&ep->tx, ft_rank ? FT_COUNT(contexts) : 0);
	FT_OK(fi_close(&alias->fid));
	FT_OK(fi_close(&cntr->fid));
}

#define BURST 3000 /* more than a queue holds */

static void trigger_burst(struct ft_ep *ep, struct fid_cntr *cntr, fi_addr_t to)
{
	static struct fi_triggered_context contexts[BURST];

	for (size_t n = 0; n < BURST; n++) {
		contexts[n] = when(cntr, 1);
		ft_send(ep, NULL, 0, to, .flags = FI_TRIGGER, .silent = true,
			.context = &contexts[n]);
	}
}

/* The sender can sleep, and a trigger for another peer goes ahead. */
static void full_queue_stalls_nothing(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS, .wait = FI_WAIT_FD,
					   .selective = FI_TRANSMIT));
	struct fid_cntr *cntr = open_counter(ep);
	struct fi_triggered_context other = when(cntr, 1);
	struct pollfd ready = {.events = POLLIN};
	struct fid *fid = &ep->tx.fid->fid;

	ft_barrier_idle();
	if (ft_rank) {
		trigger_burst(ep, cntr, 0);
		ft_send(ep, NULL, 0, 1, .flags = FI_TRIGGER, .context = &other);
		FT_OK(fi_cntr_add(cntr, 1));
		ft_await(&ep->tx, &other);
		FT_OK(fi_control(fid, FI_GETWAIT, &ready.fd));
		do
			FT_POST(fi_trywait(ep->fabric, &fid, 1));
		while (poll(&ready, 1, 1));
	}
	ft_barrier_idle();
	for (size_t n = 0; !ft_rank && n < BURST; n++)
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, 0);
	FT_OK(fi_close(&cntr->fid));
}

/* The receiver's poll wakes the sender before it returns, not a later tick. */
static void room_wakes_the_sender(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS, .wait = FI_WAIT_FD,
					   .selective = FI_TRANSMIT));
	struct fid_cntr *cntr = open_counter(ep);
	struct pollfd ready = {.events = POLLIN};
	struct fid *fid = &ep->tx.fid->fid;

	ft_barrier_idle();
	if (ft_rank) {
		trigger_burst(ep, cntr, 0);
		FT_OK(fi_cntr_add(cntr, 1));
		FT_OK(fi_control(fid, FI_GETWAIT, &ready.fd));
		FT_POST(fi_trywait(ep->fabric, &fid, 1));
	}
	ft_barrier_idle();
	if (!ft_rank)
		ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, 0);
	ft_barrier_idle();
	if (ft_rank)
		FT_EQ(poll(&ready, 1, 0), 1);
	FT_OK(fi_close(&cntr->fid));
}

/* Each completion makes room for one more, and nothing else wakes the sender.
 */
static void more_than_the_transmit_size(void)
{
	static struct fi_triggered_context contexts[400];
	struct ft_ep *ep =
		ft_join(.caps = CAPS, .tx_size = 2, .counters = FI_SEND);
	struct fid_cntr *sends = ep->cntr[FT_SENDS];

	for (size_t n = 0; n < FT_COUNT(contexts); n++) {
		contexts[n] = when(sends, 0);
		if (ft_rank)
			ft_send(ep, NULL, 0, 0,
				.flags = FI_TRIGGER | FI_MATCH_COMPLETE,
				.context = &contexts[n]);
		else
			ft_recv_checked(ep, FI_ADDR_UNSPEC, 0, 0);
	}
	FT_OK(fi_cntr_wait(sends, ft_rank ? FT_COUNT(contexts) : 0, -1));
}

static void datagram_to_nobody(void)
{
	struct ft_ep *ep =
		ft_open(.type = FI_EP_DGRAM, .caps = FI_MSG | FI_TRIGGER);
	struct fid_cntr *cntr = open_counter(ep);
	struct fi_triggered_context context = when(cntr, 1);
	char name[FT_NAME_SIZE];

	ft_name(name, "nobody");
	ft_send(ep, NULL, 0, ft_insert(ep, name), .untagged = true,
		.flags = FI_TRIGGER, .context = &context);
	FT_OK(fi_cntr_add(cntr, 1));
	ft_await(&ep->tx, &context);
	FT_OK(fi_close(&cntr->fid));
}

static void triggered_receive(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS);
	struct fid_cntr *cntr = open_counter(ep);
	struct fi_triggered_context context = when(cntr, 1),
				    late = when(cntr, 2);
	void *buf = ft_alloc(32);

	ft_recv(ep, buf, 32, FI_ADDR_UNSPEC, .tag = 1, .flags = FI_TRIGGER,
		.context = &context);
	ft_recv(ep, buf, 32, .flags = FI_TRIGGER, .context = &late);
	ft_send_checked(ep, 0, 32, 1);
	ft_expect_none(&ep->rx);
	FT_OK(fi_cntr_set(cntr, 1));
	ft_await(&ep->rx, &context);
	ft_verify(buf, 32, 1);
	FT_OK(fi_cancel(&ep->fid->fid, &late));
	ft_await_error(&ep->rx, &late, FI_ECANCELED);
	FT_OK(fi_close(&cntr->fid));
}

/* A counter drives what waits for it, so its descriptor watches that too. */
static void sleeper_on_a_counter(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_FD};
	struct pollfd ready = {.events = POLLIN};
	struct fi_triggered_context context;
	struct fid_cntr *cntr;
	struct fid *fid;

	FT_OK(fi_cntr_open(ep->domain, &attr, &cntr, NULL));
	fid = &cntr->fid;
	FT_OK(fi_control(fid, FI_GETWAIT, &ready.fd));
	context = when(cntr, 1);
	ft_send(ep, NULL, 0, 0, .flags = FI_TRIGGER, .context = &context);
	FT_OK(FT_RETRY(fi_trywait(ep->fabric, &fid, 1)));
	FT_POST(fi_inject(ep->fid, "", 0, 0));
	FT_EQ(poll(&ready, 1, -1), 1);
	FT_OK(FT_RETRY(fi_trywait(ep->fabric, &fid, 1)));
	FT_OK(fi_cntr_add(cntr, 1));
	ft_await(&ep->tx, &context);
	FT_OK(fi_close(fid));
}

static ssize_t try_trigger(struct ft_ep *ep, fi_addr_t to, void *context)
{
	return ft_try_send(ep, FT_OP(NULL, 0, to, .flags = FI_TRIGGER,
				     .context = context));
}

static void bad_triggers(void)
{
	struct ft_ep *ep = ft_join(.caps = CAPS), *plain = ft_open(0);
	struct ft_ep *closing = ft_open(.caps = CAPS, .sibling = ep);
	struct fid_cntr *cntr = open_counter(ep),
			*foreign = open_counter(plain);
	struct fi_triggered_context context = when(NULL, 1);

	FT_RETURNS(try_trigger(ep, 0, NULL), -FI_EINVAL);
	FT_RETURNS(try_trigger(ep, 0, &context), -FI_EINVAL);
	context = when(foreign, 1);
	FT_RETURNS(try_trigger(ep, 0, &context), -FI_EDOMAIN);
	FT_RETURNS(try_trigger(plain, 0, &context), -FI_EBADFLAGS);
	context.event_type = FI_TRIGGER_XPU;
	FT_RETURNS(try_trigger(ep, 0, &context), -FI_ENOSYS);

	context = when(cntr, 1);
	FT_OK(try_trigger(closing, 0, &context));
	ft_close(closing);
	FT_OK(try_trigger(ep, 99, &context));
	FT_OK(fi_cntr_add(cntr, 1));
	ft_await_error(&ep->tx, &context, FI_EINVAL);
	FT_OK(fi_close(&cntr->fid));
	FT_OK(fi_close(&foreign->fid));
}

static const struct ft_case cases[] = {
	{FT_CASE(alias_has_its_own_flags), .ranks = 1},
	{FT_CASE(bad_aliases), .ranks = 1},
	{FT_CASE(order_of_thresholds), .ranks = 1},
	{"relay_asleep", relay, .arg = FI_PROGRESS_MANUAL},
	{"relay_unattended", relay, .arg = FI_PROGRESS_AUTO},
	{FT_CASE(chain_of_accesses), .variants = ft_cma_on_off},
	{FT_CASE(many_at_once)},
	{FT_CASE(full_queue_stalls_nothing)},
	{FT_CASE(room_wakes_the_sender)},
	{FT_CASE(more_than_the_transmit_size), .env = "FI_SMR_SPIN_US=0"},
	{FT_CASE(datagram_to_nobody), .ranks = 1},
	{FT_CASE(triggered_receive), .ranks = 1},
	{FT_CASE(sleeper_on_a_counter), .ranks = 1},
	{FT_CASE(bad_triggers), .ranks = 1},
};

FT_MAIN(cases)
