/* SPDX-License-Identifier: BSD-2-Clause */
/* Sleeping: no wake-up is lost, and a sleeper costs nothing. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/harness.h"

#define FOREVER (-1)
#define ROUNDS 1000
#define SLEEPERS 4
#define KEY 3
#define WAKE_UPS_PER_S 50

enum {
	SENDER,
	RECEIVER
};
enum waiter {
	SREAD,
	EPOLL_CQ,
	COUNTER,
	EPOLL_COUNTER
};

static int epoll_on(struct fid *fid)
{
	struct epoll_event event = {.events = EPOLLIN};
	int fd, epoll = epoll_create1(0);

	FT_OK(fi_control(fid, FI_GETWAIT, &fd));
	FT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return epoll;
}

static void sleep_in_epoll(struct ft_ep *ep, struct fid *fid)
{
	int epoll = epoll_on(fid), ret = fi_trywait(ep->fabric, &fid, 1);

	if (ret != -FI_EAGAIN) {
		FT_OK(ret);
		FT_EQ(epoll_wait(epoll, &(struct epoll_event){0}, 1, FOREVER),
		      1);
	}
	close(epoll);
}

/* Takes one completion, sleeping in the way that ft_arg names. */
static void sleep_for(struct ft_ep *ep, struct ft_cq *cq)
{
	static uint64_t counts[FT_COUNTERS];
	enum ft_counter which = cq == &ep->tx ? FT_SENDS : FT_RECVS;
	struct fid_cntr *cntr = ep->cntr[which];
	uint64_t count = ++counts[which];
	struct fi_cq_tagged_entry entry;
	ssize_t ret;

	if (ft_arg == COUNTER)
		FT_OK(fi_cntr_wait(cntr, count, FOREVER));
	while (ft_arg == EPOLL_COUNTER && fi_cntr_read(cntr) < count)
		sleep_in_epoll(ep, &cntr->fid);
	if (ft_arg == SREAD)
		ret = fi_cq_sread(cq->fid, &entry, 1, NULL, FOREVER);
	else
		while ((ret = fi_cq_read(cq->fid, &entry, 1)) == -FI_EAGAIN)
			sleep_in_epoll(ep, &cq->fid->fid);
	FT_RETURNS(ret, 1);
}

static struct ft_ep *join_waiting(void)
{
	bool epoll = ft_arg == EPOLL_CQ || ft_arg == EPOLL_COUNTER;

	return ft_join(.wait = epoll ? FI_WAIT_FD : FI_WAIT_UNSPEC,
		       .counters = FI_SEND | FI_RECV);
}

static void hop(struct ft_ep *ep, bool sends, size_t len, uint64_t seed)
{
	void *buf = ft_payload(len, sends ? seed : ~seed);

	FT_POST((sends ? ft_try_send : ft_try_recv)(ep,
						    FT_OP(buf, len, !ft_rank)));
	sleep_for(ep, sends ? &ep->tx : &ep->rx);
	ft_verify(buf, len, seed);
	ft_free(buf);
}

/* Each send is timed at random around the moment when its receiver arms. */
static void sends_race_sleep(void)
{
	struct ft_ep *ep = join_waiting();
	uint64_t random = ft_rank;

	for (int i = 0; i < ROUNDS; i++) {
		double end = ft_now_ms() + ft_random(&random) % 400 / 1e4;

		while (i % 2 == ft_rank && ft_now_ms() < end)
			;
		hop(ep, i % 2 == ft_rank, i % 7 ? 8 : ft_sizes[i % FT_SIZES],
		    i);
	}
}

/* The receiver sleeps before first contact, and each side in turn later. */
static void long_transfers(void)
{
	struct ft_ep *ep = join_waiting();

	for (int i = 0; i < 4; i++) {
		if (i % 2 == ft_rank)
			ft_await_asleep(!ft_rank);
		hop(ep, ft_rank == SENDER, (size_t) 4 << 20 >> i, i);
	}
}

/* A sleeping sender's completion needs a receiver that posts nothing. */
static void sleeper_buffers_unexpected(void)
{
	struct ft_ep *ep = join_waiting();

	if (ft_rank == SENDER) {
		ft_send(ep, ft_payload(FT_LONG, 1), FT_LONG, RECEIVER,
			.tag = 1);
		sleep_for(ep, &ep->tx);
	}
	hop(ep, ft_rank == SENDER, 8, 0);
	if (ft_rank == RECEIVER)
		ft_recv_checked(ep, SENDER, FT_LONG, 1);
}

static long wake_ups(void)
{
	struct rusage usage;

	FT_OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

/* Only timers may wake a thread. A slow machine raises the allowance. */
static void expect_idle_since(long before, double start)
{
	long count = wake_ups() - before;
	double passed = ft_now_ms() - start;

	if ((double) count > WAKE_UPS_PER_S * (1 + passed / 1000))
		FT_FAIL("%ld wake-ups in %.0f ms", count, passed);
}

/* Ranks 1 to 4 each block for a second in one way, and rank 5 just sleeps. */
static void blocked_readers_are_idle(void)
{
	bool automatic = ft_rank == ft_ranks - 1;

	ft_arg = ft_rank ? ft_rank - 1 : SREAD;
	struct ft_ep *ep =
		ft_meet(ft_join(.wait = FI_WAIT_FD,
				.progress = automatic ? FI_PROGRESS_AUTO :
							FI_PROGRESS_MANUAL,
				.counters = FI_RECV));

	FT_OK(fi_cntr_set(ep->cntr[FT_RECVS], 0));
	ft_recv(ep, ep);
	double start = ft_now_ms();
	long before = wake_ups();

	if (!ft_rank || automatic)
		ft_sleep_ms(1000);
	else
		sleep_for(ep, &ep->rx);
	expect_idle_since(before, start);
	for (int i = 1; !ft_rank && i < ft_ranks; i++) {
		ft_await_asleep(i);
		ft_send_checked(ep, i, 0, 0);
	}
	ft_barrier_idle();
}

static void timeout_and_errors(void)
{
	struct ft_ep *ep = ft_open(.wait = ft_arg);
	struct fi_cq_tagged_entry entry;
	double start = ft_now_ms();

	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, 0), -FI_EAGAIN);
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, 30), -FI_EAGAIN);
	FT_CHECK(ft_now_ms() - start >= 30);
	ft_recv(ep, ep);
	FT_OK(fi_cancel(&ep->fid->fid, ep));
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, FOREVER),
		   -FI_EAVAIL);
}

static void sreadfrom(void)
{
	struct ft_ep *ep =
		ft_join(.caps = FI_TAGGED | FI_SOURCE, .wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	ft_recv(ep, ep);
	ft_send_checked(ep, !ft_rank, 0, 0);
	FT_RETURNS(
		fi_cq_sreadfrom(ep->rx.fid, &entry, 1, &source, NULL, FOREVER),
		1);
	FT_EQ(source, !ft_rank);
}

static void *interrupt_later(void *arg)
{
	struct ft_ep *ep = arg;

	ft_await_asleep(ft_rank);
	FT_OK(fi_cq_signal(ep->rx.fid));
	ft_hear_idle(0, NULL, 0);
	ft_await_asleep(ft_rank);
	FT_OK(fi_cancel(&ep->fid->fid, ep));
	return NULL;
}

static void interrupted(void)
{
	struct ft_ep *ep = ft_open(.wait = ft_arg);
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	/* A signal that comes first is kept, for one read. */
	FT_OK(fi_cq_signal(ep->rx.fid));
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, FOREVER),
		   -FI_EAGAIN);
	ft_recv(ep, ep);
	FT_OK(pthread_create(&thread, NULL, interrupt_later, ep));
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, FOREVER),
		   -FI_EAGAIN);
	ft_tell(0, NULL, 0);
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, FOREVER),
		   -FI_EAVAIL);
	FT_OK(pthread_join(thread, NULL));
}

static void trywait_sees_entries(void)
{
	struct ft_ep *ep = ft_open(.wait = FI_WAIT_FD);
	struct fid *fid = &ep->rx.fid->fid;
	struct epoll_event event;
	int epoll = epoll_on(fid);

	ft_recv(ep, ep);
	FT_POST(fi_trywait(ep->fabric, &fid, 1));
	FT_EQ(epoll_wait(epoll, &event, 1, 0), 0);
	FT_OK(fi_cancel(&ep->fid->fid, ep));
	FT_EQ(epoll_wait(epoll, &event, 1, FOREVER), 1);
	FT_RETURNS(fi_trywait(ep->fabric, &fid, 1), -FI_EAGAIN);
	ft_await_error(&ep->rx, ep, FI_ECANCELED);
	FT_POST(fi_trywait(ep->fabric, &fid, 1));
	FT_EQ(epoll_wait(epoll, &event, 1, 0), 0);
}

static void prepare_to_sleep(struct ft_ep *ep)
{
	struct fid *fid = &ep->tx.fid->fid;

	FT_POST(fi_trywait(ep->fabric, &fid, 1));
}

/* The sender's connection is busy, so every poll of the receiver looks at it.
 */
static void race_own_message(struct ft_ep *ep, bool sleeps_before_reading)
{
	int first = -1, second = -1;

	if (ft_rank == SENDER)
		ft_send_checked(ep, RECEIVER, 8, 1);
	else
		ft_recv_checked(ep, SENDER, 8, 1);
	for (int rank = RECEIVER; rank >= SENDER; rank--) {
		if (ft_rank == rank)
			FT_POST(fi_tinject(ep->fid, &rank, sizeof(rank),
					   RECEIVER, 2));
		ft_barrier_idle();
	}
	if (ft_rank == RECEIVER) {
		if (sleeps_before_reading)
			prepare_to_sleep(ep);
		ft_recv(ep, &first, sizeof(first), FI_ADDR_UNSPEC, .tag = 2);
		ft_recv(ep, &second, sizeof(second), FI_ADDR_UNSPEC, .tag = 2);
		ft_drain(&ep->rx, 2);
		FT_EQ(first, RECEIVER);
		FT_EQ(second, SENDER);
	}
	ft_barrier();
}

/* A message to oneself is not passed by one that a peer sends later. */
static void own_message_comes_first(void)
{
	struct ft_ep *ep = ft_join(.wait = FI_WAIT_FD);

	for (int round = 0; round < 8; round++) {
		ft_note("round %d", round);
		if (round & 2)
			prepare_to_sleep(ep);
		race_own_message(ep, round & 4);
	}
}

static void *wait_for_rounds(void *cntr)
{
	FT_OK(fi_cntr_wait(cntr, SLEEPERS + 1, FOREVER));
	return NULL;
}

/* The thread wakes for each step too, and goes back to sleep before we look. */
static void trywait_beside_wait(void)
{
	struct ft_ep *ep = ft_open(.wait = FI_WAIT_FD, .counters = FI_RECV);
	struct fid_cntr *cntr = ep->cntr[FT_RECVS];
	struct fid *fid = &cntr->fid;
	int epoll = epoll_on(fid);
	pthread_t thread;

	FT_OK(pthread_create(&thread, NULL, wait_for_rounds, cntr));
	for (int i = 0; i < SLEEPERS; i++) {
		FT_POST(fi_trywait(ep->fabric, &fid, 1));
		FT_OK(fi_cntr_add(cntr, 1));
		ft_await_asleep(ft_rank);
		FT_EQ(epoll_wait(epoll, &(struct epoll_event){0}, 1, 0), 1);
		FT_OK(fi_cntr_wait(cntr, 1, 0));
		FT_RETURNS(fi_cntr_wait(cntr, SLEEPERS + 1, 0), -FI_ETIMEDOUT);
		FT_RETURNS(fi_trywait(ep->fabric, &fid, 1), -FI_EAGAIN);
	}
	FT_OK(fi_cntr_add(cntr, 1));
	FT_RETURNS(fi_trywait(ep->fabric, &fid, 1), -FI_EAGAIN);
	FT_OK(pthread_join(thread, NULL));
}

static void peer_close_wakes_sender(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.wait = FI_WAIT_UNSPEC));
	struct fi_cq_tagged_entry entry;

	if (ft_rank == SENDER)
		ft_send(ep, ep, 0, RECEIVER, FI_MATCH_COMPLETE);
	ft_barrier();
	if (ft_rank == RECEIVER) {
		ft_await_asleep(SENDER);
		ft_close(ep);
		return;
	}
	FT_RETURNS(fi_cq_sread(ep->tx.fid, &entry, 1, NULL, FOREVER),
		   -FI_EAVAIL);
	ft_await_error(&ep->tx, ep, FI_ECONNRESET);
}

/* Takes receives, and answers each with a send that awaits its match. */
static void *answer(void *arg)
{
	struct ft_ep *ep = arg;
	struct fi_cq_tagged_entry entry;

	ft_drive(ep, true);
	for (int i = 0; i < ROUNDS / SLEEPERS; i++) {
		ft_recv(ep, NULL, 0);
		FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, FOREVER),
			   1);
		ft_send(ep, NULL, 0, SENDER, FI_MATCH_COMPLETE);
		FT_RETURNS(fi_cq_sread(ep->tx.fid, &entry, 1, NULL, FOREVER),
			   1);
	}
	return NULL;
}

static void threads_share_queues(void)
{
	struct ft_ep *ep = ft_join(.wait = ft_arg, .counters = FI_SEND);
	pthread_t threads[SLEEPERS];

	for (int i = 0; ft_rank == SENDER && i < ROUNDS; i++) {
		ft_send_checked(ep, RECEIVER, 0, 0);
		ft_recv_checked(ep, RECEIVER, 0, 0);
	}
	if (ft_rank == SENDER)
		return;
	for (int i = 0; i < SLEEPERS; i++)
		FT_OK(pthread_create(&threads[i], NULL, answer, ep));
	FT_OK(fi_cntr_wait(ep->cntr[FT_SENDS], ROUNDS, FOREVER));
	for (int i = 0; i < SLEEPERS; i++)
		FT_OK(pthread_join(threads[i], NULL));
}

static void *sleep_for_each_size(void *arg)
{
	struct ft_ep *ep = arg;

	for (int i = 0; i < FT_SIZES; i++) {
		sleep_for(ep, ft_rank == SENDER ? &ep->tx : &ep->rx);
		ft_tell(ft_rank, NULL, 0);
	}
	return NULL;
}

/* One thread only posts; the other, already asleep, must do all the rest. */
static void posted_beside_sleeper(void)
{
	struct ft_ep *ep = join_waiting();
	pthread_t thread;

	FT_OK(pthread_create(&thread, NULL, sleep_for_each_size, ep));
	FT_EACH_SIZE(size) {
		size_t len = 8 * size;
		void *buf = ft_payload(len, ft_rank);

		ft_await_asleep(ft_rank);
		if (ft_rank == RECEIVER)
			ft_await_asleep(SENDER);
		FT_POST((ft_rank == SENDER ? ft_try_send : ft_try_recv)(
			ep, FT_OP(buf, len, !ft_rank,
				  ft_rank == SENDER ? FI_MATCH_COMPLETE : 0)));
		ft_hear_idle(ft_rank, NULL, 0);
		ft_verify(buf, len, SENDER);
	}
	FT_OK(pthread_join(thread, NULL));
}

static void use_sleeping_target(struct ft_ep *ep)
{
	uint64_t one = 1, old;

	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &old, NULL, RECEIVER, 0,
				KEY, FI_UINT64, FI_SUM, ep));
	ft_await(&ep->tx, ep);
	FT_EACH_SIZE(len) {
		void *out = ft_payload(len, len), *in = ft_alloc(len);

		ft_await_asleep(RECEIVER);
		ft_write(ep, out, len, RECEIVER, FI_DELIVERY_COMPLETE,
			 .key = KEY);
		ft_await(&ep->tx, out);
		ft_read(ep, in, len, RECEIVER, .key = KEY);
		ft_await(&ep->tx, in);
		ft_verify(in, len, len);
		ft_send_checked(ep, RECEIVER, len, 1);
	}
	ft_recv_checked(ep, RECEIVER, FT_LONG, 2);
}

/* Between its barriers the receiver makes no call. */
static void automatic_progress(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_TAGGED | FI_RMA | FI_ATOMIC,
				   .threading = ft_arg,
				   .progress = ft_rank ? FI_PROGRESS_AUTO : 0);

	ft_register(ep, ft_alloc(FT_LONG), FT_LONG, FT_REMOTE, KEY);
	if (ft_rank == RECEIVER) {
		FT_EQ(ep->info->domain_attr->data_progress, FI_PROGRESS_AUTO);
		ft_send(ep, ft_payload(FT_LONG, 2), FT_LONG, SENDER, .tag = 2);
	}
	ft_barrier_idle();
	if (ft_rank == SENDER)
		use_sleeping_target(ep);
	ft_barrier_idle();
	FT_EACH_SIZE(len)
		if (ft_rank == RECEIVER)
			ft_recv_checked(ep, SENDER, len, 1);
}

static const struct ft_variant spins[] = {
	{"no-spin", "FI_SMR_SPIN_US=0"},
	{"short-spin-no-cma", "FI_SMR_SPIN_US=20 FI_SMR_DISABLE_CMA=1"},
	{0},
};

#define EACH_WAITER(run, list)                                              \
	{#run "/sread", run, .variants = list, .arg = SREAD},               \
		{#run "/epoll-cq", run, .variants = list, .arg = EPOLL_CQ}, \
		{#run "/counter", run, .variants = list, .arg = COUNTER},   \
	{                                                                   \
#run "/epoll-counter", run, .variants = list,               \
					    .arg = EPOLL_COUNTER            \
	}

#define EACH_OBJECT(run, count)                                       \
	{#run "/unspec", run, .ranks = count, .arg = FI_WAIT_UNSPEC}, \
	{                                                             \
#run "/fd", run, .ranks = count, .arg = FI_WAIT_FD    \
	}

static const struct ft_case cases[] = {
	EACH_WAITER(sends_race_sleep, spins),
	EACH_WAITER(long_transfers, ft_every_method),
	EACH_WAITER(sleeper_buffers_unexpected, ft_cma_on_off),
	EACH_WAITER(posted_beside_sleeper, ft_cma_on_off),
	{FT_CASE(blocked_readers_are_idle), .ranks = 6},
	EACH_OBJECT(timeout_and_errors, 1),
	EACH_OBJECT(interrupted, 1),
	EACH_OBJECT(threads_share_queues, 2),
	{FT_CASE(sreadfrom)},
	{FT_CASE(trywait_sees_entries), .ranks = 1},
	{FT_CASE(trywait_beside_wait), .ranks = 1},
	{FT_CASE(own_message_comes_first)},
	{FT_CASE(peer_close_wakes_sender)},
	{"automatic_progress/safe", automatic_progress,
	 .variants = ft_cma_on_off, .arg = FI_THREAD_SAFE},
	{"automatic_progress/domain", automatic_progress,
	 .variants = ft_cma_on_off, .arg = FI_THREAD_DOMAIN},
};

FT_MAIN(cases)
