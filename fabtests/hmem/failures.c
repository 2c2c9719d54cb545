/* SPDX-License-Identifier: BSD-2-Clause */
/* Transfers that are cut short: by a kill, a close, or a copy that fails. */
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "harness/observe.h"

/* More than a few polls move, in shared memory and over the network. */
#define KILLED_LEN ((size_t) 3 << 20)
#define KILLED_REMOTE_LEN ((size_t) 20 << 20)

static bool is_remote(void)
{
	return getenv("FI_SMR_NETWORK_DOMAIN");
}

static bool uses_ipc(void)
{
	return device_is_cuda() && !getenv("FI_SMR_METHOD") && !is_remote();
}

static bool has_begun(const struct buffer *buffer)
{
	unsigned char start[8], blank[8];

	ft_blank(blank, sizeof(blank));
	device_copy(start, buffer->addr, sizeof(start));
	return memcmp(start, blank, sizeof(start)) != 0;
}

/* Leaves a message part done, and the sender no longer polling. */
static void stop_midway(struct ft_ep *ep, struct buffer *buffer)
{
	bool *begun = ft_scratch();

	if (uses_ipc() && !device_is_real()) {
		buffer_hold_copy(ep, buffer);
		return;
	}
	if (ft_rank == SENDER)
		buffer_fill(buffer, buffer->len, 1);
	else
		buffer_recv(ep, buffer, 1);
	ft_barrier();
	if (ft_rank == SENDER)
		buffer_send(ep, buffer, RECEIVER, 1);
	/* They poll in turns, so that neither runs on to the end. */
	do {
		ft_barrier_idle();
		if (ft_rank == RECEIVER) {
			ft_progress();
			*begun = uses_ipc() || has_begun(buffer);
		}
		ft_barrier_idle();
		if (ft_rank == SENDER && !*begun)
			ft_progress();
	} while (!*begun);
}

/* A real GPU may finish its copy before the kill. */
static void expect_cut_short(struct ft_cq *cq, struct buffer *buffer)
{
	struct ft_done done = ft_next(cq);

	FT_CHECK(done.context == buffer);
	if (!done.err && uses_ipc() && device_is_real())
		buffer_verify(buffer, buffer->len, 1);
	else
		FT_EQ(done.err, FI_ECONNRESET);
}

/* The survivor's GPU is at rest, and its endpoint still works. */
static void check_survivor(struct ft_ep *ep, struct buffer *buffer)
{
	struct buffer out = buffer_open(ep, FT_LONG, DEVICE);
	struct buffer in = buffer_open(ep, FT_LONG, DEVICE);
	bool has_standin = device_is_cuda() && !device_is_real();

	if (has_standin) {
		FT_EQ(device_standin()->pending, 0);
		while (device_standin()->mappings)
			ft_progress();
		device_standin()->holds_copies = false;
	}
	buffer_fill(&out, out.len, 2);
	buffer_recv(ep, &in, 2);
	buffer_send(ep, &out, ft_rank, 2);
	ft_await(&ep->rx, &in);
	ft_await(&ep->tx, &out);
	buffer_verify(&in, in.len, 2);
	buffer_close(&out);
	buffer_close(&in);
	buffer_close(buffer);
	ft_close(ep);
	if (has_standin)
		FT_EQ(device_standin()->objects, 0);
}

static void kill_midway(int victim)
{
	struct ft_ep *ep = ft_meet(device_join(0));
	struct buffer buffer = buffer_open(
		ep, is_remote() ? KILLED_REMOTE_LEN : KILLED_LEN, DEVICE);

	stop_midway(ep, &buffer);
	if (ft_rank == victim)
		ft_await_exit(!victim);
	ft_kill(victim);
	expect_cut_short(victim == SENDER ? &ep->rx : &ep->tx, &buffer);
	check_survivor(ep, &buffer);
}

void sender_is_killed(void)
{
	kill_midway(SENDER);
}

void receiver_is_killed(void)
{
	kill_midway(RECEIVER);
}

/* The receiver waits: a try at CMA would fail, and show as a fall-back. */
void sender_stalls(void)
{
	struct ft_ep *ep;
	struct buffer buffer;

	device_keep_report();
	ep = ft_meet(device_join(0));
	buffer = buffer_open(ep, KILLED_LEN, DEVICE);
	stop_midway(ep, &buffer);
	if (ft_rank == RECEIVER)
		ft_expect_none(&ep->rx);
	ft_barrier_idle();
	ft_await(ft_rank == SENDER ? &ep->tx : &ep->rx, &buffer);
	buffer_verify(&buffer, buffer.len, 1);
	buffer_close(&buffer);
	ft_barrier();
	ft_close(ep);
	FT_EQ(device_reported("closed 0 0"), 1);
}

/* What the GPU reads after the sender's close is not reported as good. */
void sender_closes(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = device_join(0);
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE);

	buffer_hold_copy(ep, &buffer);
	if (ft_rank == SENDER) {
		buffer_unregister(&buffer);
		ft_close(ep);
		buffer_fill(&buffer, 0, 0);
	}
	ft_barrier_idle();
	standin->holds_copies = false;
	if (ft_rank == RECEIVER)
		ft_await_error(&ep->rx, &buffer, FI_ECONNRESET);
	ft_barrier_idle();
	buffer_close(&buffer);
}

/* Once a region's close has returned, the GPU no longer writes it. */
void region_closes(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = ft_meet(device_join(0));
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE);

	standin->holds_copies = true;
	ft_barrier();
	if (ft_rank == SENDER) {
		buffer_fill(&buffer, buffer.len, 1);
		FT_POST(fi_write(ep->fid, buffer.addr, buffer.len, buffer.desc,
				 RECEIVER, 0, buffer.key, &buffer));
		ft_await(&ep->tx, &buffer);
	} else {
		while (!standin->pending)
			ft_progress();
		buffer_unregister(&buffer);
		buffer_verify(&buffer, buffer.len, 1);
		buffer_fill(&buffer, 0, 0);
		standin->holds_copies = false;
	}
	ft_barrier();
	if (ft_rank == RECEIVER)
		buffer_verify(&buffer, 0, 0);
	buffer_close(&buffer);
}

/* A short send fails at once. Otherwise whoever lacks the bytes hears of it. */
static void fail_message(struct ft_ep *ep, size_t len, int where)
{
	struct buffer b = buffer_open(ep, len, DEVICE);
	bool is_refused = where == SENDER && len <= 4096;

	ft_note("%zu bytes, failing at rank %d", len, where);
	if (ft_rank == where)
		device_fail_copy(len == HUGE_LEN ? 3 : 1);
	if (ft_rank == RECEIVER && !is_refused)
		buffer_recv(ep, &b, 1);
	ft_barrier();
	if (ft_rank == SENDER && is_refused) {
		FT_RETURNS(FT_RETRY(fi_tsend(ep->fid, b.addr, len, b.desc,
					     RECEIVER, 1, &b)),
			   -FI_EIO);
	} else if (ft_rank == SENDER) {
		buffer_send(ep, &b, RECEIVER, 1);
		ft_await_error(&ep->tx, &b, where == SENDER ? FI_EIO : 0);
	} else if (!is_refused) {
		ft_await_error(&ep->rx, &b, FI_EIO);
	}
	FT_EQ(ft_warnings(device_is_cuda() ? "ILLEGAL_ADDRESS" : "_hmem_iov"),
	      ft_rank == where);
	ft_forget_warnings();
	buffer_pass(ep, &b, 2);
	buffer_close(&b);
}

void copy_fails(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));

	ft_keep_warnings();
	for (int where = 0; where < 2; where++) {
		fail_message(ep, 8, where);
		fail_message(ep, 70001, where);
		fail_message(ep, HUGE_LEN, where);
	}
}

static void fail_access(struct ft_ep *ep, size_t len, int where, bool reads)
{
	struct buffer b = buffer_open(ep, len, DEVICE);
	ssize_t posted;

	ft_note("%zu bytes, failing at rank %d, reads %d", len, where, reads);
	if (ft_rank == where)
		device_fail_copy(len == HUGE_LEN ? 3 : 1);
	ft_barrier();
	if (ft_rank == SENDER) {
		posted = FT_RETRY(reads ? fi_read(ep->fid, b.addr, len, b.desc,
						  RECEIVER, 0, b.key, &b) :
					  fi_write(ep->fid, b.addr, len, b.desc,
						   RECEIVER, 0, b.key, &b));
		FT_EQ(posted,
		      where == SENDER && !reads && len <= 4096 ? -FI_EIO : 0);
		if (!posted)
			ft_await_error(&ep->tx, &b,
				       is_remote() && reads &&
						       where == RECEIVER &&
						       len == HUGE_LEN ?
					       FI_EKEYREJECTED :
					       FI_EIO);
	}
	ft_barrier();
	buffer_pass(ep, &b, 2);
	buffer_close(&b);
}

void rma_copy_fails(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));

	ft_keep_warnings();
	for (int i = 0; i < 4; i++) {
		fail_access(ep, 8, i % 2, i / 2);
		fail_access(ep, 200, i % 2, i / 2);
		fail_access(ep, HUGE_LEN, i % 2, i / 2);
	}
}
