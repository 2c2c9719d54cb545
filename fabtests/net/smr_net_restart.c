/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rank 1 stops in the middle of a long payload, and the carrier keeps the
 * receiver's buffer until it is restarted. The other ranks must lose nothing.
 */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "turns.h"

#define CAPS (FI_TAGGED | FI_DIRECTED_RECV)
#define HUGE_TAG 9
#define ROUNDS_AFTER 30

/* This long after the loss, the links are most likely being drained. */
#define DRAINING_MS 1500
#define BEFORE_STALL_MS 900
#define STALL_MS 1000

/* Where an address has the carrier's address. */
#define CARRIER_AT 16

struct board {
	atomic_bool for_turns;
	atomic_int posted;
	atomic_int receivers; /* that have the first bytes */
	atomic_int stopped;
	atomic_int losses;
	atomic_int last_round;
};

static int read_count(atomic_int *count)
{
	/* Relaxed, as are all uses of the board: it publishes no other data. */
	return atomic_load_explicit(count, memory_order_relaxed);
}

static void add(atomic_int *count, int amount)
{
	/* Relaxed, as above. */
	atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

/* An unexpected payload would not go straight to the receiver's buffer. */
static void await_posted(int count)
{
	struct board *board = ft_scratch();

	while (read_count(&board->posted) < count)
		ft_progress_in_turn();
}

/* Sends to the first even ranks, and stops when each has a part. */
static void send_and_stop(struct ft_ep *ep, int receivers)
{
	struct board *board = ft_scratch();
	char *buf = calloc(1, FT_HUGE);

	buf[0] = 1;
	ft_allow_death(1);
	await_posted(receivers);
	for (int i = 0; i < receivers; i++)
		ft_send(ep, buf, FT_HUGE, 2L * i, .tag = HUGE_TAG);
	while (read_count(&board->receivers) < receivers)
		ft_progress_in_turn();
	add(&board->stopped, 1);
	for (;;)
		FT_OK(raise(SIGSTOP));
}

static char *receive_a_part(struct ft_ep *ep, fi_addr_t sender)
{
	struct board *board = ft_scratch();
	char *buf = calloc(1, FT_HUGE);

	ft_recv(ep, buf, FT_HUGE, sender, .tag = HUGE_TAG);
	add(&board->posted, 1);
	while (!buf[0])
		ft_progress_in_turn();
	add(&board->receivers, 1);
	while (!read_count(&board->stopped))
		ft_sleep_ms(1);
	return buf;
}

/* Only the strict carrier is sure to keep a buffer; tcp nearly always does. */
static void expect_restart(void)
{
	if (getenv("FT_NO_CANCEL"))
		FT_EQ(ft_warnings("restarted the carrier"), 1);
	FT_EQ(ft_warnings("on another machine"), 1);
}

/* Ranks 0, 2 and 3 form a ring. Each has a message of every size under way. */
static void pass_on(struct ft_ep *ep, int round)
{
	static const fi_addr_t next[] = {2, 0, 3, 0}, previous[] = {3, 0, 0, 2};
	void *out[FT_SIZES], *in[FT_SIZES];
	uint64_t seed = (uint64_t) round * FT_SIZES;

	for (int i = 0; i < FT_SIZES; i++) {
		in[i] = ft_alloc(ft_sizes[i]);
		out[i] = ft_payload(ft_sizes[i], seed + i);
		ft_recv(ep, in[i], ft_sizes[i], previous[ft_rank]);
		ft_send(ep, out[i], ft_sizes[i], next[ft_rank]);
	}
	for (int i = 0; i < FT_SIZES; i++) {
		ft_await(&ep->tx, out[i]);
		ft_expect(&ep->rx, .context = in[i], .len = ft_sizes[i]);
		ft_verify(in[i], ft_sizes[i], seed + i);
		ft_free(in[i]);
		ft_free(out[i]);
	}
}

/* Ranks 0 and 2 restart at about the same time, with the ring busy. */
static void under_traffic(void)
{
	struct board *board = ft_scratch();
	struct ft_ep *ep;
	char *buf;

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	if (ft_rank == 1)
		send_and_stop(ep, 2);
	buf = ft_rank == 3 ? NULL : receive_a_part(ep, 1);
	for (int round = 1; round != read_count(&board->last_round); round++) {
		pass_on(ep, round);
		/* Between rounds, nothing else can have completed. */
		if (buf && ep->rx.held_count) {
			ft_await_error(&ep->rx, buf, FI_ECONNRESET);
			expect_restart();
			free(buf);
			buf = NULL;
			add(&board->losses, 1);
		}
		if (!ft_rank && read_count(&board->losses) == 2 &&
		    !read_count(&board->last_round))
			add(&board->last_round, round + ROUNDS_AFTER);
	}
	if (!ft_rank)
		ft_kill(1);
}

/* Returns on rank 0 when its buffer is back, and at once on the others. */
static void lose_rank_1(struct ft_ep *ep)
{
	char *buf;

	if (ft_rank == 1)
		send_and_stop(ep, 1);
	if (ft_rank)
		return;
	buf = receive_a_part(ep, 1);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	free(buf);
	FT_RETURNS(fi_tinject(ep->fid, "", 1, 1, 0), -FI_EHOSTUNREACH);
	ft_kill(1);
}

/* Acts as a peer that has connected, and has yet to say who it is. */
static int begin_connecting(const struct ft_ep *ep)
{
	struct sockaddr_storage address = {0};
	int fd;

	memcpy(&address, ep->name + CARRIER_AT, FT_NAME_SIZE - CARRIER_AT);
	fd = socket(address.ss_family, SOCK_STREAM, 0);
	FT_OK(connect(fd, (struct sockaddr *) &address, sizeof(address)));
	return fd;
}

/* Such a peer must be turned away, so that it tries again. */
static void half_made_connection(void)
{
	struct ft_ep *ep = ft_meet(ft_join(.caps = CAPS));
	int fd = begin_connecting(ep);
	char byte;

	lose_rank_1(ep);
	FT_EQ(recv(fd, &byte, 1, 0), 0);
	close(fd);
	ft_expect_none(&ep->rx);
}

/* Rank 2 makes no call meanwhile, and rank 3 makes first contact afterwards. */
static void idle_and_new_peers(void)
{
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_join(.caps = CAPS);
	if (ft_rank == 2)
		ft_send_checked(ep, 0, FT_LONG, 1);
	if (ft_rank == 0)
		ft_recv_checked(ep, 2, FT_LONG, 1);
	lose_rank_1(ep);
	ft_barrier_idle();
	if (ft_rank) {
		ft_send_checked(ep, 0, FT_LONG, 2);
		return;
	}
	expect_restart();
	ft_recv_checked(ep, 2, FT_LONG, 2);
	ft_recv_checked(ep, 3, FT_LONG, 2);
}

/* Takes no turn, since a stopped rank may hold it. */
static void progress_for(double ms)
{
	for (double end = ft_now_ms() + ms; ft_now_ms() < end; ft_sleep_ms(1))
		ft_progress();
}

static void send_slowly(struct ft_ep *ep)
{
	struct board *board = ft_scratch();
	char *buf = ft_payload(FT_HUGE, 2);

	buf[0] = 1;
	await_posted(2);
	ft_send(ep, buf, FT_HUGE, 0, .tag = HUGE_TAG);
	while (read_count(&board->receivers) < 2)
		ft_progress_in_turn();
	ft_await(&ep->tx, buf);
}

/* Rank 2 stalls in mid-payload too, past the time when a restart is due. */
static void slow_peer(void)
{
	char *lost, *late, *expected;
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	if (ft_rank == 1)
		send_and_stop(ep, 1);
	if (ft_rank == 2) {
		send_slowly(ep);
		return;
	}
	expected = ft_payload(FT_HUGE, 2);
	lost = receive_a_part(ep, 1);
	while (!ft_warnings("on another machine"))
		ft_progress_in_turn();
	progress_for(BEFORE_STALL_MS);
	late = receive_a_part(ep, 2);
	FT_OK(kill(ft_pid(2), SIGSTOP));
	progress_for(STALL_MS);
	FT_OK(kill(ft_pid(2), SIGCONT));
	ft_expect(&ep->rx, .context = late, .len = FT_HUGE);
	FT_CHECK(!memcmp(late + 1, expected + 1, FT_HUGE - 1));
	ft_await_error(&ep->rx, lost, FI_ECONNRESET);
	expect_restart();
	free(lost);
	free(late);
	ft_kill(1);
}

/* Rank 2 is stopped too, and has nothing under way. Rank 3 need not wait. */
static void second_silent_peer(void)
{
	struct board *board = ft_scratch();
	struct ft_ep *ep;
	char *buf;

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	if (ft_rank == 1)
		send_and_stop(ep, 1);
	if (ft_rank == 2) {
		ft_allow_death(2);
		while (!read_count(&board->losses))
			ft_progress_in_turn();
		FT_OK(raise(SIGSTOP));
	}
	if (ft_rank == 3) {
		ft_recv_checked(ep, 0, FT_LONG, 2);
		return;
	}
	buf = receive_a_part(ep, 1);
	while (!ft_warnings("on another machine"))
		ft_progress_in_turn();
	add(&board->losses, 1);
	progress_for(BEFORE_STALL_MS + STALL_MS);
	ft_send_checked(ep, 3, FT_LONG, 2);
	FT_EQ(ft_warnings("on another machine"), 1);
	ft_await_error(&ep->rx, buf, FI_ECONNRESET);
	FT_EQ(ft_warnings("on another machine"), 2);
	free(buf);
	ft_kill(1);
	ft_kill(2);
}

/* Rank 0 closes while it drains. Rank 2 sees a close, and not a death. */
static void close_while_draining(void)
{
	struct ft_ep *ep;
	char *buf;

	ft_keep_warnings();
	ep = ft_join(.caps = CAPS);
	if (ft_rank == 1)
		send_and_stop(ep, 1);
	if (ft_rank == 2) {
		ft_send(ep, &buf, 1, 0, .flags = FI_MATCH_COMPLETE);
		ft_await_error(&ep->tx, &buf, FI_ECONNRESET);
		FT_EQ(ft_warnings("on another machine"), 0);
		return;
	}
	buf = receive_a_part(ep, 1);
	while (!ft_warnings("on another machine"))
		ft_progress_in_turn();
	progress_for(DRAINING_MS);
	ft_close(ep);
	free(buf);
	ft_kill(1);
}

/* Without its old address the endpoint has only rank 2, which is local. */
static void address_is_gone(void)
{
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = ft_meet(ft_join(.caps = CAPS));
	lose_rank_1(ep);
	ft_barrier_idle();
	if (ft_rank == 2)
		ft_recv_checked(ep, 0, FT_LONG, 2);
	if (ft_rank)
		return;
	FT_EQ(ft_warnings("cannot open it again"), 1);
	FT_RETURNS(fi_tinject(ep->fid, "", 1, 3, 0), -FI_EHOSTUNREACH);
	ft_send_checked(ep, 2, FT_LONG, 2);
}

static const struct ft_variant carriers[] = {
	{"tcp", ""},
	{"strict", "FI_SMR_NETWORK=strict FT_NO_CANCEL=1"},
	{0},
};

static const struct ft_variant stubborn_carrier[] = {
	{"strict", "FI_SMR_NETWORK=strict FT_NO_CANCEL=1"},
	{0},
};

static const struct ft_variant forgetful_carrier[] = {
	{"strict", "FI_SMR_NETWORK=strict FT_NO_CANCEL=1 FT_NEW_ADDRESS=1"},
	{0},
};

#define FOUR_RANKS .ranks = 4, .env = "FI_SMR_NETWORK_TIMEOUT=3"

static const struct ft_case cases[] = {
	{FT_CASE(under_traffic), FOUR_RANKS, .hosts = 4, .variants = carriers},
	{FT_CASE(idle_and_new_peers), FOUR_RANKS, .hosts = 4,
	 .variants = carriers},
	{FT_CASE(slow_peer), .ranks = 3, .hosts = 3,
	 .env = "FI_SMR_NETWORK_TIMEOUT=4"},
	{FT_CASE(second_silent_peer), .ranks = 4, .hosts = 4,
	 .variants = stubborn_carrier, .env = "FI_SMR_NETWORK_TIMEOUT=4"},
	{FT_CASE(close_while_draining), .ranks = 3, .hosts = 3,
	 .env = "FI_SMR_NETWORK_TIMEOUT=3"},
	{FT_CASE(half_made_connection), .hosts = 2,
	 .variants = stubborn_carrier, .env = "FI_SMR_NETWORK_TIMEOUT=1"},
	{FT_CASE(address_is_gone), FOUR_RANKS, .hosts = 2,
	 .variants = forgetful_carrier},
};

int main(int argc, char **argv)
{
	setenv("FI_PROVIDER_PATH", PLUGIN_DIR, 0);
	return ft_main(argc, argv, cases, FT_COUNT(cases));
}
