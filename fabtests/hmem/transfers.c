/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages and RMA between device memory and either kind. */
#include <pthread.h>
#include <rdma/fi_trigger.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "harness/heap.h"
#include "harness/journal.h"

#define DATA 0xfedcba9876543210ULL

/* Where each rank's buffer is. */
static const enum place pairs[][2] = {
	{DEVICE, DEVICE}, {HOST, DEVICE}, {DEVICE, HOST}};

static const size_t sizes[] = {0, 1, 8, 40, 41, 4096, 4097, 70001, HUGE_LEN};

/* What has become of a message by the time that its receive is posted. */
enum arrival {
	EXPECTED,
	UNEXPECTED,
	BUFFERED,
	ARRIVALS
};

static void send_one(struct ft_ep *ep, struct buffer *buffer, uint64_t seed,
		     enum arrival arrival)
{
	buffer_fill(buffer, buffer->len, seed);
	if (arrival == EXPECTED)
		ft_barrier();
	buffer_send(ep, buffer, RECEIVER, seed);
	if (arrival == UNEXPECTED)
		ft_flush(ep, RECEIVER);
	ft_await(&ep->tx, buffer);
	buffer_fill(buffer, 0, 0);
	if (arrival == BUFFERED)
		ft_flush(ep, RECEIVER);
}

static void transfer(struct ft_ep *ep, size_t len, size_t room,
		     const enum place *pair, enum arrival arrival)
{
	static uint64_t seed;
	struct buffer buffer =
		buffer_open(ep, ft_rank == SENDER ? len : room, pair[ft_rank]);
	size_t kept = len < room ? len : room;

	ft_note("%zu bytes in place %d into %zu in place %d, arrival %d", len,
		pair[0], room, pair[1], arrival);
	seed++;
	if (ft_rank == SENDER) {
		send_one(ep, &buffer, seed, arrival);
	} else {
		if (arrival != EXPECTED)
			ft_await_flush(ep);
		buffer_recv(ep, &buffer, seed);
		if (arrival == EXPECTED)
			ft_barrier();
		ft_expect(&ep->rx, .context = &buffer, .len = kept,
			  .olen = len - kept,
			  .err = kept < len ? FI_ETRUNC : 0);
		buffer_verify(&buffer, kept, seed);
	}
	buffer_close(&buffer);
}

/* A try at CMA with a device's address would show as a fall-back. */
void messages(void)
{
	struct ft_ep *ep;

	device_keep_report();
	ep = device_join(0);
	for (size_t i = 0; i < FT_COUNT(pairs); i++) {
		for (size_t j = 0; j < FT_COUNT(sizes); j++)
			for (int arrival = 0; arrival < ARRIVALS; arrival++)
				if (sizes[j] < HUGE_LEN ||
				    arrival != UNEXPECTED)
					transfer(ep, sizes[j], sizes[j] + 9,
						 pairs[i], arrival);
		transfer(ep, 200, 100, pairs[i], EXPECTED);
		transfer(ep, FT_LONG, 70001, pairs[i], EXPECTED);
	}
	ft_barrier();
	ft_close(ep);
	if (!getenv("FT_NO_IPC"))
		FT_EQ(device_reported("closed 0 0"), 1);
}

static ssize_t send_by(struct fid_ep *ep, struct buffer *b, int call)
{
	struct iovec iov = {b->addr, b->len};
	struct fi_msg msg = {&iov, &b->desc, 1, RECEIVER, b, 0};

	switch (call) {
	case 0:
		return fi_send(ep, b->addr, b->len, b->desc, RECEIVER, b);
	case 1:
		return fi_sendv(ep, &iov, &b->desc, 1, RECEIVER, b);
	case 2:
		return fi_senddata(ep, b->addr, b->len, b->desc, DATA, RECEIVER,
				   b);
	case 3:
		return fi_sendmsg(ep, &msg, FI_COMPLETION | FI_INJECT);
	case 4:
		return fi_tsendv(ep, &iov, &b->desc, 1, RECEIVER, 1, b);
	default:
		return fi_tsenddata(ep, b->addr, b->len, b->desc, DATA,
				    RECEIVER, 1, b);
	}
}

static ssize_t recv_by(struct fid_ep *ep, struct buffer *b, int call)
{
	struct iovec iov = {b->addr, b->len};
	struct fi_msg msg = {&iov, &b->desc, 1, SENDER, b, 0};

	if (call >= 4)
		return fi_trecvv(ep, &iov, &b->desc, 1, SENDER, 1, 0, b);
	if (call == 1)
		return fi_recvv(ep, &iov, &b->desc, 1, SENDER, b);
	return call == 2 ? fi_recvmsg(ep, &msg, FI_COMPLETION) :
			   fi_recv(ep, b->addr, b->len, b->desc, SENDER, b);
}

/* At a length that host memory would take the fast paths with. */
void every_call(void)
{
	struct ft_ep *ep = ft_meet(device_join(.threading = FI_THREAD_DOMAIN));

	for (int i = 0; i < 12; i++) {
		struct buffer buffer = buffer_open(ep, 16, i / 6);
		int call = i % 6;

		ft_note("call %d, place %d", call, buffer.place);
		if (ft_rank == SENDER) {
			buffer_fill(&buffer, buffer.len, i);
			ft_barrier();
			FT_POST(send_by(ep->fid, &buffer, call));
			if (call == 3)
				buffer_fill(&buffer, 0, 0);
			ft_await(&ep->tx, &buffer);
		} else {
			FT_POST(recv_by(ep->fid, &buffer, call));
			ft_barrier();
			ft_expect(&ep->rx, .context = &buffer, .len = 16,
				  .data = call % 3 == 2 ? DATA : 0);
			buffer_verify(&buffer, buffer.len, i);
		}
		buffer_close(&buffer);
	}
}

/* Each rank has pieces in both places, and host ones without a descriptor. */
static void pass_vector(struct ft_ep *ep, size_t piece_len)
{
	struct buffer pieces[4];
	struct iovec iov[4];
	void *desc[4];

	for (int i = 0; i < 4; i++) {
		pieces[i] = buffer_open(ep, piece_len + i,
					ft_rank == SENDER ? i % 2 : i != 1);
		iov[i] = (struct iovec){pieces[i].addr, pieces[i].len};
		desc[i] = i || ft_rank == RECEIVER ? pieces[i].desc : NULL;
		if (ft_rank == SENDER)
			buffer_fill(&pieces[i], pieces[i].len, i);
	}
	if (ft_rank == RECEIVER)
		FT_POST(fi_recvv(ep->fid, iov, desc, 4, SENDER, iov));
	ft_barrier();
	if (ft_rank == SENDER)
		FT_POST(fi_sendv(ep->fid, iov, desc, 4, RECEIVER, iov));
	ft_await(ft_rank == SENDER ? &ep->tx : &ep->rx, iov);
	for (int i = 0; i < 4; i++) {
		buffer_verify(&pieces[i], pieces[i].len, i);
		buffer_close(&pieces[i]);
	}
}

void mixed_vectors(void)
{
	struct ft_ep *ep = device_join(0);

	pass_vector(ep, 5);
	pass_vector(ep, 900);
	pass_vector(ep, FT_LONG);
}

void multi_recv(void)
{
	struct ft_ep *ep = device_join(0);
	const size_t lens[] = {24, 70000, 3000};
	struct buffer all = buffer_open(ep, 73024, DEVICE);
	struct iovec iov = {all.addr, all.len};
	struct fi_msg msg = {&iov, &all.desc, 1, SENDER, &all, 0};
	size_t at = 0;

	if (ft_rank == SENDER)
		buffer_fill(&all, all.len, 1);
	else
		FT_POST(fi_recvmsg(ep->fid, &msg,
				   FI_MULTI_RECV | FI_COMPLETION));
	ft_barrier();
	for (size_t i = 0; i < FT_COUNT(lens); at += lens[i++]) {
		if (ft_rank == RECEIVER) {
			ft_expect(&ep->rx, .context = &all, .len = lens[i],
				  .buf = all.addr + at);
		} else {
			FT_POST(fi_send(ep->fid, all.addr + at, lens[i],
					all.desc, RECEIVER, &all));
			ft_await(&ep->tx, &all);
		}
		ft_barrier();
	}
	buffer_verify(&all, all.len, 1);
	buffer_close(&all);
}

/* Writes the sender's buffer to the receiver's, and reads it back. */
static void write_and_read(struct ft_ep *ep, struct buffer *b, uint64_t seed)
{
	ft_barrier();
	if (ft_rank == RECEIVER) {
		FT_EQ(ft_next(&ep->rx).data, seed);
		buffer_verify(b, b->len, seed);
		ft_barrier();
	} else {
		buffer_fill(b, b->len, seed);
		FT_POST(fi_writedata(ep->fid, b->addr, b->len, b->desc, seed,
				     RECEIVER, 0, b->key, b));
		ft_await(&ep->tx, b);
		buffer_fill(b, 0, 0);
		FT_POST(fi_read(ep->fid, b->addr, b->len, b->desc, RECEIVER, 0,
				b->key, b));
		ft_await(&ep->tx, b);
		buffer_verify(b, b->len, seed);
		buffer_fill(b, b->len, ~seed);
		ft_barrier();
		FT_POST(fi_write(ep->fid, b->addr, b->len, b->desc, RECEIVER, 0,
				 b->key, b));
		ft_await(&ep->tx, b);
	}
	ft_barrier();
	buffer_verify(b, b->len, ~seed);
}

void rma(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));

	for (size_t i = 0; i < FT_COUNT(pairs); i++) {
		for (size_t j = 0; j < FT_COUNT(sizes); j++) {
			struct buffer buffer =
				buffer_open(ep, sizes[j], pairs[i][ft_rank]);

			ft_note("%zu bytes, pair %zu", sizes[j], i);
			write_and_read(ep, &buffer, j + 1);
			buffer_close(&buffer);
		}
	}
}

/* The heap's shortcuts map one side, and must not touch the other. */
void rma_with_heap(void)
{
	struct ft_ep *ep = heap_open(ft_meet(device_join(0)));

	for (int i = 0; i < 4; i++) {
		struct buffer device =
			buffer_open(ep, i % 2 ? FT_LONG : 8, DEVICE);
		struct buffer heap = {.addr = heap_alloc(device.len, 0),
				      .len = device.len,
				      .key = 1000 + i};
		struct buffer *mine = ft_rank == i / 2 ? &heap : &device;

		ft_register(ep, heap.addr, heap.len, FT_REMOTE, heap.key);
		write_and_read(ep, &heap, 1);
		if (ft_rank == SENDER)
			mine->key = i / 2 ? heap.key : device.key;
		write_and_read(ep, mine, 2);
		buffer_pass(ep, mine, 3);
		buffer_close(&device);
	}
}

/* Both ranks send count messages at once, and post every other one late. */
static void exchange(struct ft_ep *ep, int count, size_t len, size_t step)
{
	struct buffer out[count], in[count];

	for (int i = 0; i < count; i++) {
		out[i] = buffer_open(ep, len + i * step, i % 5 != 4);
		in[i] = buffer_open(ep, len + i * step, i % 7 != 6);
		buffer_fill(&out[i], out[i].len, 2 * i + ft_rank);
		if (i % 2)
			buffer_recv(ep, &in[i], i);
	}
	for (int i = 0; i < count; i++)
		buffer_send(ep, &out[i], !ft_rank, i);
	for (int i = count - 2; i >= 0; i -= 2)
		buffer_recv(ep, &in[i], i);
	for (int i = 0; i < count; i++) {
		ft_expect(&ep->rx, .context = &in[i], .len = in[i].len);
		buffer_verify(&in[i], in[i].len, 2 * i + !ft_rank);
		buffer_close(&in[i]);
	}
	ft_drain(&ep->tx, count);
	for (int i = 0; i < count; i++)
		buffer_close(&out[i]);
	ft_expect_none(&ep->tx);
	ft_expect_none(&ep->rx);
}

void deep_window(void)
{
	exchange(device_join(0), 100, 1, 401);
}

/* Beyond the limit, even short payloads stay with their sender. */
void flood(void)
{
	exchange(device_join(0), 120, 3000, 0);
}

/* The receiver finishes alone: by CMA from host memory, by IPC from a GPU. */
void idle_sender(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));

	ft_require_cma();
	for (int from = HOST; from <= (device_is_cuda() ? DEVICE : HOST);
	     from++) {
		struct buffer buffer = buffer_open(
			ep, HUGE_LEN, ft_rank == SENDER ? from : DEVICE);

		if (ft_rank == SENDER) {
			buffer_fill(&buffer, buffer.len, 1);
			ft_barrier();
			buffer_send(ep, &buffer, RECEIVER, 1);
			ft_barrier_idle();
			ft_await(&ep->tx, &buffer);
		} else {
			buffer_recv(ep, &buffer, 1);
			ft_barrier();
			ft_await(&ep->rx, &buffer);
			buffer_verify(&buffer, buffer.len, 1);
			ft_barrier();
		}
		buffer_close(&buffer);
	}
}

void sleepers(void)
{
	struct ft_ep *ep;
	struct buffer buffer;
	struct fi_cq_tagged_entry entry;

	setenv("FI_SMR_SPIN_US", "0", 1);
	ep = ft_meet(device_join(.wait = FI_WAIT_FD, .progress = ft_arg));
	buffer = buffer_open(ep, HUGE_LEN, DEVICE);
	if (ft_rank == SENDER)
		buffer_fill(&buffer, buffer.len, 1);
	else
		buffer_recv(ep, &buffer, 1);
	ft_barrier_idle();
	if (ft_rank == SENDER)
		buffer_send(ep, &buffer, RECEIVER, 1);
	FT_RETURNS(fi_cq_sread(ft_rank == SENDER ? ep->tx.fid : ep->rx.fid,
			       &entry, 1, NULL, -1),
		   1);
	buffer_verify(&buffer, buffer.len, 1);
	buffer_close(&buffer);
}

/* The buffer is read when the trigger fires, unless it is injected. */
static void trigger_one(struct ft_ep *ep, size_t len, uint64_t flags)
{
	struct buffer buffer = buffer_open(ep, len, DEVICE);
	struct fi_triggered_context trigger = {.event_type =
						       FI_TRIGGER_THRESHOLD};
	struct iovec iov = {buffer.addr, len};
	struct fi_msg msg = {&iov, &buffer.desc, 1, !ft_rank, &trigger, 0};
	struct fid_cntr *gate;

	FT_OK(fi_cntr_open(ep->domain, &(struct fi_cntr_attr){0}, &gate, NULL));
	trigger.trigger.threshold = (struct fi_trigger_threshold){gate, 1};
	buffer_fill(&buffer, len, 1);
	if (ft_rank == SENDER)
		FT_POST(fi_sendmsg(ep->fid, &msg,
				   flags | FI_TRIGGER | FI_COMPLETION));
	else
		FT_POST(fi_recvmsg(ep->fid, &msg, FI_TRIGGER | FI_COMPLETION));
	buffer_fill(&buffer, ft_rank == SENDER ? len : 0, 2);
	FT_OK(fi_cntr_add(gate, 1));
	ft_await(ft_rank == SENDER ? &ep->tx : &ep->rx, &trigger);
	if (ft_rank == RECEIVER)
		buffer_verify(&buffer, len, flags & FI_INJECT ? 1 : 2);
	FT_OK(fi_close(&gate->fid));
	buffer_close(&buffer);
}

void triggered(void)
{
	struct ft_ep *ep = ft_meet(device_join(.caps = FI_TRIGGER));

	trigger_one(ep, 100, 0);
	trigger_one(ep, 100, FI_INJECT);
	trigger_one(ep, FT_LONG, 0);
}

static bool journal_has(size_t len, uint64_t seed)
{
	size_t size = ft_journal_stat().st_size;
	FILE *file = fopen(ft_journal_path(), "re");
	char *all = ft_alloc(size), *payload = ft_payload(len, seed);

	FT_CHECK(file);
	size = fread(all, 1, size, file);
	fclose(file);
	return memmem(all, size, payload, len);
}

void journaled(void)
{
	struct ft_ep *ep;

	if (ft_rank == SENDER)
		ft_journal_enable();
	ep = device_join(0);
	for (size_t len = 16; len < FT_LONG; len *= 100) {
		struct buffer buffer = buffer_open(ep, len, DEVICE);

		buffer_pass(ep, &buffer, len);
		buffer_close(&buffer);
	}
	ft_barrier();
	ft_close(ep);
	for (size_t len = 16; ft_rank == SENDER && len < FT_LONG; len *= 100)
		FT_CHECK(journal_has(len, len));
}

/* The send waits in the backlog, and then takes what the read has brought. */
void fenced(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));

	for (size_t len = 100; len < FT_LONG; len *= 1000) {
		struct buffer b = buffer_open(ep, len, DEVICE);
		struct buffer back = buffer_open(ep, len, DEVICE);
		struct iovec iov = {b.addr, len};
		struct fi_msg_tagged msg = {&iov, &b.desc, 1, RECEIVER,
					    .context = &back};

		if (ft_rank == RECEIVER) {
			buffer_fill(&b, len, len);
			buffer_recv(ep, &back, 0);
		}
		ft_barrier();
		if (ft_rank == SENDER) {
			FT_POST(fi_read(ep->fid, b.addr, len, b.desc, RECEIVER,
					0, b.key, &b));
			FT_POST(fi_tsendmsg(ep->fid, &msg,
					    FI_FENCE | FI_COMPLETION));
			ft_drain(&ep->tx, 2);
		} else {
			ft_await(&ep->rx, &back);
			buffer_verify(&back, len, len);
		}
		buffer_close(&b);
		buffer_close(&back);
	}
}

/* It is opened without an info, and yet reads descriptors. */
void shared_receive_context(void)
{
	struct ft_ep *first = device_join(0);
	struct ft_ep *ep = device_open(
		&(struct ft_options){.sibling = first, .disabled = true});
	struct buffer out = buffer_open(ep, 16, DEVICE);
	struct buffer in = buffer_open(ep, 16, DEVICE);
	size_t name_size = FT_NAME_SIZE;
	struct fid_ep *shared;

	FT_OK(fi_srx_context(ep->domain, ep->info->rx_attr, &shared, NULL));
	FT_OK(fi_ep_bind(ep->fid, &shared->fid, 0));
	FT_OK(fi_enable(ep->fid));
	FT_OK(fi_getname(&ep->fid->fid, ep->name, &name_size));
	buffer_fill(&out, out.len, 1);
	FT_POST(fi_trecv(shared, in.addr, in.len, in.desc, FI_ADDR_UNSPEC, 1, 0,
			 &in));
	fi_addr_t peer = ft_insert(first, ep->name);

	buffer_send(first, &out, peer, 1);
	ft_await(&ep->rx, &in);
	buffer_verify(&in, in.len, 1);
	buffer_close(&out);
	buffer_close(&in);
	ft_close(ep);
	FT_OK(fi_close(&shared->fid));
}

static void send_and_receive(struct ft_ep *ep, fi_addr_t peer, uint64_t tag)
{
	struct buffer out = buffer_open(ep, FT_LONG, DEVICE);
	struct buffer in = buffer_open(ep, FT_LONG, DEVICE);

	buffer_fill(&out, out.len, tag);
	buffer_recv(ep, &in, tag);
	buffer_send(ep, &out, peer, tag);
	ft_await(&ep->rx, &in);
	ft_await(&ep->tx, &out);
	buffer_verify(&in, in.len, tag);
	buffer_close(&out);
	buffer_close(&in);
}

void to_itself(void)
{
	send_and_receive(device_join(0), 0, 1);
}

static void *run_thread(void *ep)
{
	if (device_is_cuda())
		device_select(0);
	ft_drive(ep, true);
	for (int i = 0; i < 4; i++)
		send_and_receive(ep, !ft_rank, i);
	return NULL;
}

/* Domains share a GPU's streams, pinned buffers and handles. */
void threads(void)
{
	struct ft_ep *eps[3];
	pthread_t thread[FT_COUNT(eps)];

	for (size_t i = 0; i < FT_COUNT(eps); i++)
		eps[i] = device_join(0);
	for (size_t i = 0; i < FT_COUNT(eps); i++)
		FT_OK(pthread_create(&thread[i], NULL, run_thread, eps[i]));
	for (size_t i = 0; i < FT_COUNT(eps); i++)
		FT_OK(pthread_join(thread[i], NULL));
}
