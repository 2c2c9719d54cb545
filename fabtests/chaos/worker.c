/* SPDX-License-Identifier: BSD-2-Clause */
#include "worker.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffers.h"
#include "harness/child.h"
#include "harness/sandbox.h"

#define CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_FENCE)
#define ACTIONS_PER_POLL 8
#define NAP_MS 2
#define CALM_LIMIT_MS 30000
#define SCRATCH_KEY 1000

struct worker self;

static struct pollfd wait_fds[2];

/* A peer's phase when the present run of attempts to post began. */
static struct {
	unsigned phase;
	bool retrying;
} attempts[SEATS];

unsigned pick(unsigned choices)
{
	return ft_random(&self.random) % choices;
}

size_t pick_length(void)
{
	static const unsigned limits[] = {41,	 41,	41,   41,   41,
					  600,	 600,	4097, 4097, 4097,
					  20000, 20000, 70000};

	return pick(pick(32) ? limits[pick(FT_COUNT(limits))] : LONGEST + 1);
}

static void insert(int peer)
{
	self.addrs[peer] = ft_insert(self.ep, self.names[peer]);
}

static void read_address(int peer)
{
	struct seat *seat = &ledger->seats[peer];

	while (!LOAD(seat->published))
		ft_sleep_ms(1);
	self.known[peer] = LOAD(seat->published) - 1;
	memcpy(self.names[peer],
	       seat->addresses[self.known[peer] % GENERATIONS], FT_NAME_SIZE);
}

/* Across hosts, turns from a seat's last address to its present one. */
static void follow(int peer)
{
	if (!across_hosts() ||
	    LOAD(ledger->seats[peer].published) == self.known[peer] + 1)
		return;
	messages_cancel(peer);
	FT_OK(fi_av_remove(self.ep->av, &self.addrs[peer], 1, 0));
	read_address(peer);
	insert(peer);
	self.removals += 2;
}

void transmit_begin(struct task *task, int peer)
{
	unsigned phase = phase_of(peer);

	follow(peer);
	task->peer = peer;
	task->incarnation = across_hosts() ? self.known[peer] : phase / STAGES;
	if (!attempts[peer].retrying)
		attempts[peer].phase = phase;
}

bool transmit_end(struct task *task, ssize_t ret)
{
	int peer = task->peer;

	attempts[peer].retrying = ret == -FI_EAGAIN;
	if (ret && ret != -FI_EAGAIN &&
	    (ret != -FI_EHOSTUNREACH || stayed_up(peer, attempts[peer].phase)))
		FT_FAIL("posting to seat %d gave: %s", peer,
			fi_strerror((int) -ret));
	task->pending = !ret;
	self.transmits += !ret;
	return !ret;
}

static void complete(const struct ft_done *done)
{
	struct task *task = done->context;

	if (!task || !task->pending)
		FT_FAIL("a completion for no operation: %s",
			fi_strerror(done->err));
	task->pending = false;
	ADD(ledger->tallies[ERRORS], done->err == FI_ECONNRESET);
	task->done(task, done);
}

static bool poll_queues(void)
{
	struct ft_done done;
	bool moved = connections_tend();

	for (; ft_poll(&self.ep->tx, &done); moved = true) {
		const struct task *task = done.context;

		if (done.err &&
		    (done.err != FI_ECONNRESET ||
		     !may_have_ended(task->peer, task->incarnation)))
			FT_FAIL("a transmit to seat %d ended with: %s",
				task->peer, fi_strerror(done.err));
		self.transmits--;
		complete(&done);
	}
	while (ft_poll(&self.ep->rx, &done)) {
		moved |= done.err != FI_ENOMSG;
		complete(&done);
	}
	return moved;
}

static void nap(void)
{
	struct fid *queues[] = {&self.ep->tx.fid->fid, &self.ep->rx.fid->fid};

	if (!fi_trywait(self.ep->fabric, queues, FT_COUNT(queues)))
		poll(wait_fds, FT_COUNT(wait_fds), NAP_MS);
}

static void name_seat(char name[FT_NAME_SIZE], int seat)
{
	char label[16];

	snprintf(label, sizeof(label), "seat%d", seat);
	ft_name(name, label);
}

static bool send_message(int peer)
{
	return message_send(peer, pick(FLOODED), false);
}

static bool replace_addresses(int peer)
{
	int other = (peer + 1) % SEATS;
	bool swap = pick(2);

	FT_OK(fi_av_remove(self.ep->av, &self.addrs[peer], 1, 0));
	FT_OK(fi_av_remove(self.ep->av, &self.addrs[other], 1, 0));
	self.removals++;
	poll_queues();
	insert(swap ? other : peer);
	insert(swap ? peer : other);
	self.removals++;
	ADD(ledger->tallies[REMOVALS], 1);
	return true;
}

static bool cycle_registration(int peer)
{
	struct fid_mr *mr;
	char byte;

	FT_OK(fi_mr_reg(self.ep->domain, &byte, 1, FT_REMOTE, 0, SCRATCH_KEY, 0,
			&mr, NULL));
	FT_OK(fi_close(&mr->fid));
	return true;
}

/* The child often outlives its parent, which nobody may notice. */
static bool fork_a_child(int peer)
{
	unsigned linger_ms = pick(300);
	bool closes = pick(2);
	pid_t pid;

	STORE(ledger->seats[self.seat].forking, true);
	pid = fork();
	FT_CHECK(pid >= 0);
	if (!pid) {
		if (closes)
			FT_OK(fi_close(&self.ep->fid->fid));
		ft_sleep_ms(linger_ms);
		_exit(0);
	}
	STORE(ledger->seats[self.seat].forking, false);
	ADD(ledger->tallies[FORKS], 1);
	return true;
}

static const struct {
	bool (*act)(int peer);
	unsigned weight;
} actions[] = {
	{send_message, 1400},	 {access_memory, 300},
	{access_counters, 280},	 {replace_addresses, 10},
	{cycle_registration, 9}, {fork_a_child, 1},
	{connection_place, 10},	 {flood_begin, 1},
};

static bool act(void)
{
	unsigned total = 0, drawn;
	size_t i;

	for (i = 0; i < FT_COUNT(actions); i++)
		total += actions[i].weight;
	for (i = 0, drawn = pick(total); drawn >= actions[i].weight; i++)
		drawn -= actions[i].weight;
	return actions[i].act((int) pick(SEATS));
}

static bool storm(void)
{
	bool moved = messages_receive(false) | floods_go_on();

	for (int i = 0; i < ACTIONS_PER_POLL; i++)
		moved |= act();
	return moved;
}

static bool all_are_hushed(unsigned calm)
{
	for (int seat = 0; seat < SEATS; seat++)
		if (LOAD(ledger->seats[seat].hushed) != calm)
			return false;
	return true;
}

/* Each link maps its peer's proof of life, and the process has its own. */
static bool dead_are_forgotten(void)
{
	return ft_count_mappings("smr-life") <= SEATS + 1 && !buffers_held();
}

/* A last message in every stream shows that nothing before it is stuck. */
static void sit_out(unsigned calm)
{
	struct seat *seat = &ledger->seats[self.seat];
	double deadline = ft_now_ms() + CALM_LIMIT_MS;
	int called = 0;

	while (LOAD(ledger->calm) == calm && !LOAD(seat->order)) {
		while (called < SEATS * KINDS &&
		       message_send(called / KINDS, called % KINDS, true))
			called++;
		messages_receive(true);
		if (poll_queues())
			continue;
		if (called == SEATS * KINDS && !self.transmits &&
		    !connections_count())
			STORE(seat->hushed, calm);
		if (LOAD(seat->settled) != calm && all_are_hushed(calm) &&
		    messages_are_settled() && !connections_count() &&
		    dead_are_forgotten())
			STORE(seat->settled, calm);
		if (ft_now_ms() > deadline) {
			messages_describe();
			FT_FAIL("stuck with %u transmits, %d streams called, "
				"%d connections, %d proofs of life and %d "
				"buffers",
				self.transmits, called, connections_count(),
				ft_count_mappings("smr-life"), buffers_held());
		}
		nap();
	}
}

static void choose_settings(void)
{
	static const char *const methods[] = {
		"auto", "auto",	     "sar",	  "sar-nt",
		"cma",	"cma-split", "cma-split",
	};

	if (pick(2))
		setenv("FI_SMR_DEEP_POOL_AFTER", "0", 1);
	setenv("FI_SMR_METHOD", methods[pick(FT_COUNT(methods))], 1);
	if (pick(2))
		setenv("FI_SMR_UNEXPECTED_LIMIT", pick(2) ? "300k" : "4M", 1);
	if (self.seat && !pick(6))
		setenv("FI_SMR_DISABLE_CMA", "1", 1);
	if (across_hosts())
		ft_enter_host(self.seat % ft_hosts);
	setenv("FI_SMR_NETWORK_TIMEOUT", "3", 0);
}

/* A child holds its parent's name until it first runs. */
static void claim_name(void)
{
	struct seat *seat = &ledger->seats[self.seat];
	int ret;

	name_seat(self.ep->name, self.seat);
	while ((ret = fi_setname(&self.ep->fid->fid, self.ep->name,
				 FT_NAME_SIZE)) == -FI_EADDRINUSE &&
	       LOAD(seat->forking))
		ft_sleep_ms(1);
	FT_OK(ret);
	STORE(seat->forking, false);
}

static void publish_address(void)
{
	struct seat *seat = &ledger->seats[self.seat];
	size_t len = FT_NAME_SIZE;

	FT_OK(fi_getname(&self.ep->fid->fid,
			 seat->addresses[self.incarnation % GENERATIONS],
			 &len));
	STORE(seat->published, self.incarnation + 1);
}

static void meet_peers(void)
{
	if (across_hosts())
		publish_address();
	for (int peer = 0; peer < SEATS; peer++) {
		if (across_hosts())
			read_address(peer);
		else
			name_seat(self.names[peer], peer);
		insert(peer);
	}
}

static void take_seat(void)
{
	unsigned starting = self.incarnation * STAGES + STARTING;
	uint64_t caps = CAPS | (pick(2) ? FI_SOURCE : 0);
	enum fi_threading threading =
		pick(2) ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	enum fi_progress progress =
		pick(6) ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO;

	choose_settings();
	self.ep = ft_open(.caps = caps, .threading = threading,
			  .progress = progress, .order = FI_ORDER_SAS,
			  .wait = FI_WAIT_FD, .disabled = true);
	if (!across_hosts())
		claim_name();
	accesses_prepare();
	connections_prepare();
	FT_OK(fi_enable(self.ep->fid));
	FT_OK(fi_control(&self.ep->tx.fid->fid, FI_GETWAIT, &wait_fds[0].fd));
	FT_OK(fi_control(&self.ep->rx.fid->fid, FI_GETWAIT, &wait_fds[1].fd));
	wait_fds[0].events = wait_fds[1].events = POLLIN;
	meet_peers();
	atomic_compare_exchange_strong_explicit(
		&ledger->seats[self.seat].phase, &starting, starting + UP,
		memory_order_seq_cst, memory_order_seq_cst);
}

void worker_run(long seat)
{
	enum order order;

	self.seat = (int) seat;
	self.incarnation = incarnation_of(self.seat);
	self.random = ledger->seed << 32 ^ (self.incarnation * SEATS + seat);
	ft_rank = self.seat + 1;
	ft_note("seat %d, incarnation %u", self.seat, self.incarnation);
	signal(SIGCHLD, SIG_IGN);
	take_seat();
	while (!(order = LOAD(ledger->seats[seat].order))) {
		unsigned calm = LOAD(ledger->calm);
		bool moved;

		if (calm % 2) {
			sit_out(calm);
			continue;
		}
		moved = storm();
		if (!poll_queues() && !moved)
			nap();
	}
	if (order == JUST_EXIT)
		return;
	connections_close();
	ft_close(self.ep);
	FT_EQ(ft_count_mappings("memfd:smr-"), 0);
}
