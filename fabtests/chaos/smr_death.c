/* SPDX-License-Identifier: BSD-2-Clause */
/* What survivors see when a peer is killed, stopped or closed. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/child.h"
#include "harness/harness.h"

#define CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_FENCE)
#define KEY 1
#define PROMISE_MS 1000
#define PAST_EVERY_TIMER_MS 900
#define TRANSMITS 7

enum waiting {
	POLLING,
	IN_SREAD,
	IN_POLL,
	ON_COUNTER,
	WITH_AUTO_PROGRESS,
};

enum {
	SURVIVOR,
	VICTIM,
	THIRD
};

static char window[FT_LONG];

static struct ft_ep *join(void)
{
	struct ft_ep *ep =
		ft_join(.caps = CAPS, .wait = FI_WAIT_FD, .counters = FI_RECV,
			.progress = ft_arg == WITH_AUTO_PROGRESS &&
						    ft_rank != VICTIM ?
					    FI_PROGRESS_AUTO :
					    FI_PROGRESS_MANUAL);

	ft_register(ep, window, sizeof(window), FT_REMOTE, KEY);
	return ep;
}

static void await_death(void)
{
	ft_barrier_idle();
	for (;;)
		pause();
}

/* None of them can end while the victim makes no progress. */
static void post_transmits(struct ft_ep *ep)
{
	static uint64_t one = 1, found;
	char *buf = ft_alloc(FT_LONG);

	ft_send(ep, buf, 8, VICTIM, .flags = FI_DELIVERY_COMPLETE);
	ft_send(ep, buf, 20000, VICTIM);
	ft_send(ep, buf, FT_LONG, VICTIM);
	ft_write(ep, buf, 8, VICTIM, .flags = FI_DELIVERY_COMPLETE, .key = KEY);
	ft_read(ep, ft_alloc(2000), 2000, VICTIM, .key = KEY);
	FT_POST(fi_fetch_atomic(ep->fid, &one, 1, NULL, &found, NULL, VICTIM, 0,
				KEY, FI_UINT64, FI_SUM, &found));
	ft_send(ep, buf, 8, VICTIM, .flags = FI_FENCE);
}

static void sleep_until_error(struct ft_ep *ep)
{
	struct fid *queue = &ep->rx.fid->fid;
	struct pollfd readable = {.events = POLLIN};
	struct fi_cq_tagged_entry entry;

	if (ft_arg == IN_SREAD || ft_arg == WITH_AUTO_PROGRESS)
		FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1),
			   -FI_EAVAIL);
	if (ft_arg == ON_COUNTER)
		FT_RETURNS(fi_cntr_wait(ep->cntr[FT_RECVS], 100, -1),
			   -FI_EAVAIL);
	FT_OK(fi_control(queue, FI_GETWAIT, &readable.fd));
	while (ft_arg == IN_POLL &&
	       fi_cq_read(ep->rx.fid, &entry, 1) == -FI_EAGAIN)
		if (!fi_trywait(ep->fabric, &queue, 1))
			poll(&readable, 1, -1);
}

static void kill_sleepers_peer(void)
{
	double died;

	ft_barrier_idle();
	if (ft_arg != POLLING)
		ft_await_asleep(SURVIVOR);
	ft_kill(VICTIM);
	died = ft_now_ms();
	ft_tell(SURVIVOR, &died, sizeof(died));
}

/* Time that the machine kept us waiting for a core is not smr's. */
static void pending_operations_fail(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *directed = ft_alloc(8), *wildcard = ft_alloc(8);
	double died, noticed, queued;

	if (ft_rank == VICTIM)
		await_death();
	if (ft_rank == THIRD) {
		kill_sleepers_peer();
		ft_barrier_idle();
		ft_send_checked(ep, SURVIVOR, 8, 1);
		return;
	}
	post_transmits(ep);
	ft_recv(ep, directed, 8, VICTIM, .tag = 1);
	ft_recv(ep, wildcard, 8, FI_ADDR_UNSPEC, .tag = 1);
	ft_barrier();
	queued = ft_queued_ms();
	sleep_until_error(ep);
	ft_await_error(&ep->rx, directed, FI_ECONNRESET);
	for (int i = 0; i < TRANSMITS; i++)
		FT_EQ(ft_next(&ep->tx).err, FI_ECONNRESET);
	noticed = ft_now_ms() - (ft_queued_ms() - queued);
	ft_hear(THIRD, &died, sizeof(died));
	FT_CHECK(noticed - died < PROMISE_MS);
	FT_RETURNS(FT_RETRY(ft_try_send(ep, FT_OP(directed, 8, VICTIM))),
		   -FI_EHOSTUNREACH);
	ft_expect_none(&ep->tx);
	ft_barrier();
	ft_await(&ep->rx, wildcard);
	ft_verify(wildcard, 8, 1);
}

static void send_then_await_death(struct ft_ep *ep)
{
	for (size_t i = 0; ft_sizes[i] <= 4096; i++)
		ft_send(ep, ft_payload(ft_sizes[i], i), ft_sizes[i], SURVIVOR,
			.tag = i);
	for (uint64_t tag = 100; tag < 103; tag++)
		ft_send(ep, ft_payload(FT_LONG, tag), FT_LONG, SURVIVOR,
			.tag = tag, .flags = FI_MATCH_COMPLETE);
	ft_barrier_idle();
	await_death();
}

/* The survivor first looks at its queue after the death, or to claim. */
static void published_messages_arrive(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *matched = ft_alloc(FT_LONG), *claimed = ft_alloc(FT_LONG);
	struct ft_op peek = {.peer = FI_ADDR_UNSPEC, .context = claimed};

	if (ft_rank == VICTIM)
		send_then_await_death(ep);
	ft_barrier_idle();
	peek.flags = FI_PEEK | FI_CLAIM;
	peek.tag = 101;
	if (ft_arg)
		do
			FT_OK(ft_try_recv(ep, &peek));
		while (ft_next(&ep->rx).err);
	ft_kill(VICTIM);
	ft_recv(ep, matched, FT_LONG, VICTIM, .tag = 100);
	ft_await_error(&ep->rx, matched, FI_ECONNRESET);
	if (ft_arg) {
		ft_recv(ep, claimed, FT_LONG, .tag = 101, .flags = FI_CLAIM);
		ft_await_error(&ep->rx, claimed, FI_ECONNRESET);
	}
	for (size_t i = 0; ft_sizes[i] <= 4096; i++)
		ft_recv_checked(ep, VICTIM, ft_sizes[i], i);
	peek.flags = FI_PEEK;
	peek.ignore = UINT64_MAX;
	FT_OK(ft_try_recv(ep, &peek));
	ft_await_error(&ep->rx, claimed, FI_ENOMSG);
}

static void expect_silence(struct ft_ep *ep)
{
	struct fi_cq_tagged_entry entry;

	FT_RETURNS(
		fi_cq_sread(ep->rx.fid, &entry, 1, NULL, PAST_EVERY_TIMER_MS),
		-FI_EAGAIN);
	ft_expect_none(&ep->tx);
}

static void exchange_every_size(struct ft_ep *ep, fi_addr_t peer)
{
	FT_EACH_SIZE(len) {
		char *buf = ft_payload(len, 2);

		ft_send(ep, buf, len, peer, .tag = 2);
		ft_recv_checked(ep, peer, len, 2);
		ft_await(&ep->tx, buf);
	}
}

static void stopped_peer_lives(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *buf = ft_alloc(FT_LONG);

	if (ft_rank == VICTIM) {
		ft_barrier_idle();
		ft_barrier_idle();
		ft_send_checked(ep, SURVIVOR, FT_LONG, 1);
		return;
	}
	ft_barrier_idle();
	if (ft_rank == THIRD) {
		exchange_every_size(ep, SURVIVOR);
		ft_barrier();
		return;
	}
	kill(ft_pid(VICTIM), SIGSTOP);
	post_transmits(ep);
	ft_recv(ep, buf, FT_LONG, VICTIM, .tag = 1);
	exchange_every_size(ep, THIRD);
	expect_silence(ep);
	kill(ft_pid(VICTIM), SIGCONT);
	ft_barrier();
	ft_await(&ep->rx, buf);
	ft_verify(buf, FT_LONG, 1);
	ft_drain(&ep->tx, TRANSMITS);
}

static void closed_peer_leaves_receives(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *buf = ft_alloc(8);

	if (ft_rank == VICTIM) {
		ft_barrier_idle();
		ft_close(ep);
		exit(0);
	}
	post_transmits(ep);
	ft_recv(ep, buf, 8, VICTIM);
	ft_barrier_idle();
	ft_await_exit(VICTIM);
	for (int i = 0; i < TRANSMITS; i++)
		FT_EQ(ft_next(&ep->tx).err, FI_ECONNRESET);
	expect_silence(ep);
	FT_OK(fi_cancel(&ep->fid->fid, buf));
	ft_await_error(&ep->rx, buf, FI_ECANCELED);
}

/* With an argument, the victim is stopped and cannot even answer a call. */
static void death_before_any_message(void)
{
	struct ft_ep *ep = join();
	char *buf = ft_alloc(8);

	if (ft_rank == VICTIM)
		await_death();
	ft_barrier_idle();
	if (ft_arg)
		kill(ft_pid(VICTIM), SIGSTOP);
	ft_recv(ep, buf, 8, VICTIM);
	ft_kill(VICTIM);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	ft_recv(ep, buf, 8, VICTIM);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
}

/* A server may read a request, and insert its sender, after that has died. */
static void death_before_insertion(void)
{
	struct ft_ep *ep = ft_open(.caps = CAPS);
	char names[2][FT_NAME_SIZE], *buf = ft_alloc(8);

	ft_allgather(ep->name, names, FT_NAME_SIZE);
	if (ft_rank == VICTIM) {
		ft_flush(ep, ft_insert(ep, names[SURVIVOR]));
		await_death();
	}
	ft_await_flush(ep);
	ft_barrier_idle();
	ft_kill(VICTIM);
	while (ft_count_mappings("smr-life") > 1) {
		ft_progress();
		ft_sleep_ms(1);
	}
	ft_recv(ep, buf, 8, ft_insert(ep, names[VICTIM]));
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
}

/* Every rank talks to all until its turn comes to go, each in its own way. */
static void peers_leave_in_turn(void)
{
	struct ft_ep *ep = ft_meet(join());
	char *buf = ft_alloc(FT_LONG);
	uint64_t random = ft_rank;
	int pending = 0, left = ft_rank ? 40 * ft_rank : -1;
	struct ft_done done;

	for (unsigned gone = 1; gone != (1U << ft_ranks) - 1 || pending;) {
		int peer = (int) (ft_random(&random) % ft_ranks);
		size_t len = ft_sizes[ft_random(&random) % FT_SIZES];
		ssize_t ret = pending < 16 && peer != ft_rank ?
				      ft_try_send(ep, FT_OP(buf, len, peer)) :
				      -FI_EAGAIN;

		FT_CHECK(!ret || ret == -FI_EAGAIN || ret == -FI_EHOSTUNREACH);
		gone |= (ret == -FI_EHOSTUNREACH) << peer;
		for (pending += !ret; ft_poll(&ep->tx, &done); pending--)
			FT_CHECK(!done.err || done.err == FI_ECONNRESET);
		ft_progress();
		if (ret || --left)
			continue;
		ft_allow_death(ft_rank);
		if (ft_rank % 3 == 1)
			ft_close(ep);
		if (ft_rank % 3 == 2)
			raise(SIGKILL);
		_exit(0);
	}
}

static struct fid_ep *open_on_same_queues(struct ft_ep *ep, fi_addr_t *addr)
{
	size_t len = FT_NAME_SIZE;
	char name[FT_NAME_SIZE];
	struct fid_ep *fid;

	FT_OK(fi_endpoint(ep->domain, ep->info, &fid, NULL));
	FT_OK(fi_ep_bind(fid, &ep->av->fid, 0));
	FT_OK(fi_ep_bind(fid, &ep->tx.fid->fid, FI_TRANSMIT));
	FT_OK(fi_ep_bind(fid, &ep->rx.fid->fid, FI_RECV));
	FT_OK(fi_enable(fid));
	FT_OK(fi_getname(&fid->fid, name, &len));
	*addr = ft_insert(ep, name);
	return fid;
}

static void close_with_work_on_shared_queues(void)
{
	struct ft_ep *ep = join();
	char *kept = ft_payload(FT_LONG, 1), *freed = ft_alloc(FT_LONG);
	struct fid_ep *other;
	fi_addr_t addr;

	other = open_on_same_queues(ep, &addr);
	FT_POST(fi_trecv(other, freed, FT_LONG, NULL, 0, 2, 0, freed));
	FT_POST(fi_tsend(other, freed, FT_LONG, NULL, 0, 3, freed));
	ft_send(ep, kept, FT_LONG, addr, .tag = 4, .flags = FI_MATCH_COMPLETE);
	FT_OK(fi_close(&other->fid));
	ft_free(freed);
	for (struct ft_done done = {0}; done.context != kept;)
		done = ft_next(&ep->tx);
	ft_expect_none(&ep->rx);
	exchange_every_size(ep, 0);
}

#define PENDING(name, how)                                                    \
	"pending_operations_fail/" name, pending_operations_fail, .ranks = 3, \
								  .arg = how

static const struct ft_case cases[] = {
	{PENDING("polling", POLLING), .variants = ft_cma_on_off},
	{PENDING("sread", IN_SREAD)},
	{PENDING("poll", IN_POLL)},
	{PENDING("counter", ON_COUNTER)},
	{PENDING("auto-progress", WITH_AUTO_PROGRESS)},
	{FT_CASE(published_messages_arrive), .variants = ft_cma_on_off},
	{"claimed_message_fails", published_messages_arrive, .arg = 1},
	{FT_CASE(stopped_peer_lives), .ranks = 3},
	{FT_CASE(closed_peer_leaves_receives)},
	{FT_CASE(death_before_any_message)},
	{"death_before_any_answer", death_before_any_message, .arg = 1},
	{FT_CASE(death_before_insertion)},
	{FT_CASE(peers_leave_in_turn), .ranks = 7, .variants = ft_cma_on_off},
	{FT_CASE(close_with_work_on_shared_queues), .ranks = 1},
};

FT_MAIN(cases)
