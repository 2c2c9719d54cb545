/* SPDX-License-Identifier: BSD-2-Clause */
/* Floods that a fixed limit would deadlock, and the bounds that still hold. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

#define RECEIVER 0
#define SENDER 1
#define CAPS (FI_TAGGED | FI_DIRECTED_RECV)
#define MIB ((size_t) 1 << 20)
#define DEFAULT_LIMIT (256 * MIB)
#define LAST_TAG (1ULL << 40)

/* Message n is the slice of this that starts at word n. */
#define SLICES 4096
static uint64_t pattern[SLICES + MIB / sizeof(uint64_t)];
static char inbox[MIB];

enum {
	LONG,
	HUGE,
	SHORT,
	MANY_LONG,
	INJECTED,
	TINY
};

static const struct flood {
	size_t count, len;
	bool injected;
} floods[] = {
	[LONG] = {8000, 65536, false},	  [HUGE] = {4500, MIB, false},
	[SHORT] = {70000, 4096, false},	  [MANY_LONG] = {150000, 5000, false},
	[INJECTED] = {70000, 4096, true}, [TINY] = {1500000, 8, false},
};

#define FLOOD (&floods[ft_arg])

/* A flag in ft_scratch(). Sequentially consistent, between all ranks. */
static void raise_flag(void)
{
	atomic_store_explicit((atomic_bool *) ft_scratch(), true,
			      memory_order_seq_cst);
}

static bool flag_is_up(void)
{
	return atomic_load_explicit((atomic_bool *) ft_scratch(),
				    memory_order_seq_cst);
}

static struct ft_ep *join(void)
{
	ft_fill(pattern, sizeof(pattern), 1);
	return ft_meet(ft_join(.caps = CAPS, .wait = FI_WAIT_UNSPEC));
}

static ssize_t try_numbered(struct ft_ep *ep, int to, size_t number)
{
	void *buf = pattern + number % SLICES;

	if (FLOOD->injected)
		return fi_tinject(ep->fid, buf, FLOOD->len, to, number);
	return fi_tsend(ep->fid, buf, FLOOD->len, NULL, to, number, NULL);
}

/* As MPI_Isend does, this repeats a refused call and takes no completion. */
static void start_all(struct ft_ep *ep, int to)
{
	for (size_t number = 0; number < FLOOD->count; number++)
		FT_POST(try_numbered(ep, to, number));
}

static void finish_all(struct ft_ep *ep)
{
	ft_drain(&ep->tx, FLOOD->injected ? 0 : FLOOD->count);
}

static void receive_one(struct ft_ep *ep, int from, size_t number)
{
	struct ft_done done;

	ft_recv(ep, inbox, sizeof(inbox), from, .ignore = LAST_TAG - 1);
	done = ft_await(&ep->rx, inbox);
	FT_EQ(done.tag, number);
	FT_EQ(done.len, FLOOD->len);
	FT_CHECK(!memcmp(inbox, pattern + number % SLICES, done.len));
}

static void receive_all(struct ft_ep *ep, int from)
{
	for (size_t number = 0; number < FLOOD->count; number++)
		receive_one(ep, from, number);
}

static void send_all_then_last(struct ft_ep *ep)
{
	start_all(ep, RECEIVER);
	FT_POST(fi_tinject(ep->fid, NULL, 0, RECEIVER, LAST_TAG));
	finish_all(ep);
}

static void post_last(struct ft_ep *ep, fi_addr_t from)
{
	FT_POST(fi_trecv(ep->fid, NULL, 0, NULL, from, LAST_TAG, 0, ep));
}

static size_t anonymous_bytes(void)
{
	return (size_t) ft_status_kib("RssAnon:") * 1024;
}

/* The allocator's overhead, and what was in the queues. */
static void check_growth(size_t before, size_t limit)
{
	size_t growth = anonymous_bytes() - before;

	ft_note("%zu MiB more", growth / MIB);
	FT_CHECK(FT_SANITIZED || growth <= limit + limit / 8 + 4 * MIB);
}

static size_t limit(void)
{
	return getenv("FI_SMR_UNEXPECTED_LIMIT") ? MIB : DEFAULT_LIMIT;
}

static void last_message_first(void)
{
	struct ft_ep *ep = join();
	size_t before = anonymous_bytes();

	if (ft_rank == SENDER) {
		send_all_then_last(ep);
		return;
	}
	post_last(ep, SENDER);
	ft_await(&ep->rx, ep);
	if (!FLOOD->injected)
		check_growth(before, limit() + FLOOD->count * 700);
	receive_all(ep, SENDER);
}

/* The bulk pool lets a burst pass the limit before the receiver can object. */
static void burst_overshoots_the_limit(void)
{
	struct ft_ep *ep = join();

	for (size_t number = 0; number < 2000; number++) {
		if (ft_rank == RECEIVER) {
			receive_one(ep, SENDER, number);
			continue;
		}
		FT_POST(try_numbered(ep, RECEIVER, number));
		ft_drain(&ep->tx, 1);
	}
	ft_barrier();
	if (ft_rank == SENDER) {
		send_all_then_last(ep);
		return;
	}
	post_last(ep, SENDER);
	ft_await(&ep->rx, ep);
	receive_all(ep, SENDER);
}

/* Only the second endpoint of the context knows that the process waits. */
static void shared_context_waits(void)
{
	struct ft_ep *home = ft_open(0), *members[2];
	struct fid_ep *srx;
	size_t len = FT_NAME_SIZE;

	FT_OK(fi_srx_context(home->domain, NULL, &srx, NULL));
	for (int i = 0; i < 2; i++) {
		members[i] = ft_open(.sibling = home, .disabled = true);
		FT_OK(fi_ep_bind(members[i]->fid, &srx->fid, 0));
		FT_OK(fi_enable(members[i]->fid));
		FT_OK(fi_getname(&members[i]->fid->fid, members[i]->name,
				 &len));
		FT_EQ(ft_insert(home, members[i]->name), i);
	}
	start_all(members[1], 0);
	for (int i = 0; i < 2; i++)
		ft_close(members[i]);
	FT_OK(fi_close(&srx->fid));
}

static void receiver_probes(void)
{
	struct ft_ep *ep = join();

	if (ft_rank == SENDER) {
		send_all_then_last(ep);
		return;
	}
	do
		ft_recv(ep, NULL, 0, SENDER, FI_PEEK, .context = ep,
			.tag = LAST_TAG);
	while (ft_next(&ep->rx).err == FI_ENOMSG);
	receive_all(ep, SENDER);
}

static void receiver_sleeps(void)
{
	struct ft_ep *ep = join();
	struct fi_cq_tagged_entry entry;

	if (ft_rank == SENDER) {
		send_all_then_last(ep);
		return;
	}
	post_last(ep, SENDER);
	FT_RETURNS(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
	receive_all(ep, SENDER);
}

/* The receiver waits for a rank that in turn waits for the flood to end. */
static void receiver_waits_for_a_third(void)
{
	struct ft_ep *ep = join();

	if (ft_rank == SENDER) {
		start_all(ep, RECEIVER);
		ft_flush(ep, 2);
	} else if (ft_rank == 2) {
		ft_await_flush(ep);
		ft_flush(ep, RECEIVER);
	} else {
		ft_recv_checked(ep, 2, 0, FT_FLUSH_TAG);
		receive_all(ep, SENDER);
	}
}

/* Nobody has posted a receive: each rank waits only for its own sends. */
static void all_send_first(void)
{
	struct ft_ep *ep = join();

	start_all(ep, (ft_rank + 1) % ft_ranks);
	receive_all(ep, (ft_rank + ft_ranks - 1) % ft_ranks);
	finish_all(ep);
}

static void sender_awaits_each_send(void)
{
	struct ft_ep *ep = join();

	if (ft_rank == RECEIVER) {
		post_last(ep, SENDER);
		ft_await(&ep->rx, ep);
		receive_all(ep, SENDER);
		return;
	}
	for (size_t number = 0; number < FLOOD->count; number++) {
		FT_POST(try_numbered(ep, RECEIVER, number));
		ft_drain(&ep->tx, 1);
	}
	FT_POST(fi_tinject(ep->fid, NULL, 0, RECEIVER, LAST_TAG));
}

static void send_unwanted(struct ft_ep *ep)
{
	ft_send(ep, pattern, MIB, RECEIVER, FI_MATCH_COMPLETE, .tag = LAST_TAG);
}

/* More responses are due than their queue holds, and the sender reads none. */
static void receive_while_sender_idles(struct ft_ep *ep, bool leave_one)
{
	ft_require_cma();
	if (ft_rank == SENDER)
		start_all(ep, RECEIVER);
	if (ft_rank == SENDER && leave_one)
		send_unwanted(ep);
	ft_barrier();
	if (ft_rank == RECEIVER)
		receive_all(ep, SENDER);
}

static void receiver_stops_polling(void)
{
	struct ft_ep *ep = join();

	receive_while_sender_idles(ep, false);
	ft_barrier_idle();
	if (ft_rank == SENDER)
		finish_all(ep);
	ft_barrier_idle();
}

static void close_with_one_open(bool is_newest)
{
	struct ft_ep *ep = join();
	size_t failed = 0;

	if (ft_rank == SENDER && !is_newest)
		send_unwanted(ep);
	receive_while_sender_idles(ep, is_newest);
	if (ft_rank == RECEIVER)
		ft_close(ep);
	ft_barrier_idle();
	for (size_t i = 0; ft_rank == SENDER && i <= FLOOD->count; i++) {
		struct ft_done done = ft_next(&ep->tx);

		FT_EQ(done.err, done.context ? FI_ECONNRESET : 0);
		failed += !!done.err;
	}
	FT_EQ(failed, ft_rank == SENDER);
}

static void receiver_closes(void)
{
	close_with_one_open(true);
}

static void receiver_closes_with_oldest_open(void)
{
	close_with_one_open(false);
}

/* One message stays open, so each of the others needs its own response. */
static void oldest_is_received_last(void)
{
	struct ft_ep *ep = join();

	if (ft_rank == SENDER)
		send_unwanted(ep);
	receive_while_sender_idles(ep, false);
	ft_barrier_idle();
	if (ft_rank == SENDER) {
		for (size_t i = 0; i < FLOOD->count; i++)
			ft_await(&ep->tx, NULL);
		ft_expect_none(&ep->tx);
	}
	ft_barrier();
	if (ft_rank == SENDER) {
		ft_await(&ep->tx, pattern);
	} else {
		ft_recv(ep, inbox, MIB, SENDER, .tag = LAST_TAG);
		ft_expect(&ep->rx, .context = inbox, .len = MIB);
	}
}

static void more_receives_than_the_default_size(void)
{
	struct ft_ep *ep = join();

	for (size_t i = 0; i < ep->info->rx_attr->size + 1000; i++)
		FT_OK(fi_trecv(ep->fid, NULL, 0, NULL, 0, 1, 0, NULL));
}

/* Gives how many were sent by the time that the flag went up. */
static size_t send_until_flag(struct ft_ep *ep)
{
	size_t sent = 0;

	while (!flag_is_up()) {
		if (try_numbered(ep, RECEIVER, sent))
			ft_progress();
		else
			sent++;
	}
	return sent;
}

static void poll_for(double ms)
{
	for (double end = ft_now_ms() + ms; ft_now_ms() < end;)
		ft_progress();
}

/* It has a receive posted throughout, as an MPI has for its own use. */
static void slow_receiver_stays_bounded(void)
{
	struct ft_ep *ep = join();
	size_t before = anonymous_bytes();

	/* A second sender's messages stand behind those of the first. */
	if (ft_rank > SENDER)
		poll_for(300);
	if (ft_rank != RECEIVER) {
		send_until_flag(ep);
		return;
	}
	post_last(ep, FI_ADDR_UNSPEC);
	for (size_t number = 0; number < 500; number++) {
		receive_one(ep, SENDER, number);
		poll_for(4);
	}
	check_growth(before, DEFAULT_LIMIT);
	raise_flag();
}

static void idle_receiver_stays_bounded(void)
{
	struct ft_ep *ep = join();
	size_t before = anonymous_bytes();

	if (ft_rank == SENDER) {
		send_until_flag(ep);
		return;
	}
	poll_for(2000);
	check_growth(before, DEFAULT_LIMIT);
	raise_flag();
}

/* Polls and retries until standard error has a line, and gives it. */
static const char *await_line(struct ft_ep *ep, size_t *sent)
{
	static char line[1024];
	int saved = dup(STDERR_FILENO), file = memfd_create("stderr", 0);

	FT_EQ(dup2(file, STDERR_FILENO), STDERR_FILENO);
	while (pread(file, line, sizeof(line) - 1, 0) <= 0) {
		while (sent && !try_numbered(ep, RECEIVER, *sent))
			++*sent;
		ft_progress();
	}
	poll_for(500);
	FT_CHECK(pread(file, line, sizeof(line) - 1, 0) > 0);
	FT_EQ(dup2(saved, STDERR_FILENO), STDERR_FILENO);
	ft_note("%s", line);
	FT_CHECK(strchr(line, '\n') == line + strlen(line) - 1);
	return line;
}

static void check_names(struct ft_ep *ep, const char *line)
{
	char name[FT_NAME_SIZE], names[2][FT_NAME_SIZE];
	size_t len = sizeof(name);

	FT_CHECK(fi_av_straddr(ep->av, ep->name, name, &len));
	ft_allgather(name, names, FT_NAME_SIZE);
	if (!line)
		return;
	FT_CHECK(strstr(line, names[SENDER]));
	FT_CHECK(strstr(strstr(line, names[SENDER]), names[RECEIVER]));
}

/* The receiver waits, yet stays within the bound. The sender says why. */
static void stall_at(struct ft_ep *ep, size_t bound, const char *setting)
{
	size_t before = anonymous_bytes(), sent = 0;
	const char *line = NULL;

	if (ft_rank == SENDER) {
		line = await_line(ep, &sent);
		FT_CHECK(strstr(line, setting));
	} else {
		post_last(ep, SENDER);
	}
	ft_barrier();
	check_names(ep, line);
	if (ft_rank == SENDER) {
		ft_tell(RECEIVER, &sent, sizeof(sent));
		ft_drain(&ep->tx, FLOOD->injected ? 0 : sent);
		return;
	}
	check_growth(before, bound);
	ft_hear(SENDER, &sent, sizeof(sent));
	for (size_t number = 0; number < sent; number++)
		receive_one(ep, SENDER, number);
}

static void chosen_limit_is_hard(void)
{
	stall_at(join(), MIB, "FI_SMR_UNEXPECTED_LIMIT");
}

static void chosen_tx_size_is_hard(void)
{
	stall_at(join(), MIB, "FI_SMR_TX_SIZE");
}

static void free_memory_is_the_ceiling(void)
{
	char path[] = "/tmp/smr-meminfo-XXXXXX";

	ft_drop_root();
	ft_isolate(0, CLONE_NEWNS);
	close(mkstemp(path));
	ft_write_file(path, "MemAvailable: 65536 kB\n");
	FT_OK(mount(path, "/proc/meminfo", NULL, MS_BIND, NULL));
	unlink(path);
	stall_at(join(), 64 * MIB, "FI_SMR_UNEXPECTED_LIMIT");
}

static void waiting_payload_is_explained(void)
{
	struct ft_ep *ep = join();
	const char *line = NULL;

	if (ft_rank == SENDER) {
		FT_POST(try_numbered(ep, RECEIVER, 0));
		ft_drain(&ep->tx, 1);
	} else {
		post_last(ep, SENDER);
		line = await_line(ep, NULL);
		FT_CHECK(strstr(line, "FI_SMR_UNEXPECTED_LIMIT"));
		receive_one(ep, SENDER, 0);
	}
	check_names(ep, line);
}

/* Rank 2 sends a few of each size, and they are received in reverse order. */
static void flood_spares_a_bystander(void)
{
	struct ft_ep *ep;

	ft_keep_warnings();
	ep = join();
	if (ft_rank == SENDER) {
		send_until_flag(ep);
		return;
	}
	while (ft_rank == RECEIVER && !ft_warnings("FI_SMR_UNEXPECTED_LIMIT"))
		ft_progress();
	if (ft_rank == 2) {
		ft_hear(RECEIVER, NULL, 0);
		for (size_t len = 1; len <= 8192; len *= 2) {
			ft_send_checked(ep, RECEIVER, len, len);
			poll_for(2);
		}
		return;
	}
	poll_for(100);
	ft_tell(2, NULL, 0);
	for (size_t len = 8192; len; len /= 2)
		ft_recv_checked(ep, 2, len, len);
	raise_flag();
}

#define LIMITED .env = "FI_SMR_UNEXPECTED_LIMIT=1M"
#define SLOW .timeout_s = 120

static const struct ft_case cases[] = {
	{"last_first/long", last_message_first, ft_cma_on_off, SLOW,
	 .arg = LONG},
	{"last_first/huge", last_message_first, SLOW, .arg = HUGE},
	{"last_first/short", last_message_first, ft_cma_on_off, SLOW,
	 .arg = SHORT},
	{"last_first/injected", last_message_first, SLOW, .arg = INJECTED},
	{"last_first/tiny", last_message_first, SLOW, .arg = TINY},
	{"last_first/limited", last_message_first, LIMITED, SLOW,
	 .arg = MANY_LONG},
	{FT_CASE(burst_overshoots_the_limit),
	 .env = "FI_SMR_UNEXPECTED_LIMIT=256k FI_SMR_DEEP_POOL_AFTER=0", SLOW,
	 .arg = SHORT},
	{FT_CASE(shared_context_waits), .ranks = 1, SLOW, .arg = INJECTED},
	{FT_CASE(receiver_probes), SLOW, .arg = INJECTED},
	{FT_CASE(receiver_sleeps), SLOW, .arg = INJECTED},
	{FT_CASE(receiver_waits_for_a_third), .ranks = 3, SLOW,
	 .arg = INJECTED},
	{"all_send_first/injected", all_send_first, SLOW, .arg = INJECTED},
	{"all_send_first/limited", all_send_first, LIMITED, .ranks = 3, SLOW,
	 .arg = SHORT},
	{"all_send_first/alone", all_send_first, .ranks = 1, SLOW,
	 .arg = INJECTED},
	{FT_CASE(sender_awaits_each_send), SLOW, .arg = SHORT},
	{FT_CASE(receiver_stops_polling), .env = "FI_SMR_METHOD=cma", SLOW,
	 .arg = LONG},
	{FT_CASE(receiver_closes),
	 .env = "FI_SMR_METHOD=cma FI_SMR_UNEXPECTED_LIMIT=40M", SLOW,
	 .arg = LONG},
	{FT_CASE(receiver_closes_with_oldest_open), .env = "FI_SMR_METHOD=cma",
	 SLOW, .arg = LONG},
	{FT_CASE(oldest_is_received_last), .env = "FI_SMR_METHOD=cma", SLOW,
	 .arg = LONG},
	{FT_CASE(more_receives_than_the_default_size), .ranks = 1, SLOW},
	{FT_CASE(slow_receiver_stays_bounded), SLOW, .arg = INJECTED},
	{"slow_receiver_stays_bounded/two", slow_receiver_stays_bounded,
	 .ranks = 3, SLOW, .arg = INJECTED},
	{FT_CASE(idle_receiver_stays_bounded), SLOW, .arg = LONG},
	{FT_CASE(chosen_limit_is_hard), LIMITED, .arg = INJECTED},
	{FT_CASE(chosen_tx_size_is_hard),
	 .env = "FI_SMR_UNEXPECTED_LIMIT=1M FI_SMR_TX_SIZE=100", .arg = HUGE},
	{FT_CASE(free_memory_is_the_ceiling), SLOW, .arg = INJECTED},
	{FT_CASE(waiting_payload_is_explained), LIMITED, .arg = HUGE},
	{FT_CASE(flood_spares_a_bystander), LIMITED, .ranks = 3,
	 .arg = INJECTED},
};

FT_MAIN(cases)
