/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A message's CQ data says which record of the ledger it is, and seeds its
 * payload. Receives are checked in the order posted, so each stream's records
 * must come up in order, once, and with no gap that a death does not explain.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "worker.h"

#define SENDS_PER_PEER 12
#define QUEUE_DEPTH 4
#define GUARD 64

/* Messages of one stream that may be unaccounted for. */
#define WINDOW 128
#define FLOOD_WINDOW (STREAM_RECORDS / 2)
#define FLOOD_STEP 256
#define LONGEST_NEGLECT_MS 400

struct send {
	struct task task;
	struct record *record;
	void *buf;
};

struct receive {
	struct task task;
	struct queue *queue;
	char *buf;
	size_t room;
	unsigned removals;   /* when it was posted */
	unsigned heard_from; /* the phase of the peer's last message by then */
	struct ft_done done;
};

/* Receives that match the same messages, oldest first. */
struct queue {
	struct receive receives[QUEUE_DEPTH];
	unsigned head, tail;
};

static struct send sends[SEATS][SENDS_PER_PEER];
static struct send flood_sends[SEATS][FLOOD_WINDOW];
static unsigned flood_left[SEATS];
static struct queue queues[KINDS][SEATS];
static unsigned heard_from[SEATS];

static uint64_t identify(int from, int to, enum kind kind, unsigned number)
{
	return (uint64_t) ((from * SEATS + to) * KINDS + kind) << 32 | number;
}

static int sender_of(uint64_t id)
{
	return (int) (id >> 32) / KINDS / SEATS;
}

static void send_done(struct task *task, const struct ft_done *done)
{
	struct send *send = (struct send *) task;

	FT_CHECK(done->flags & FI_SEND);
	if (send->record)
		STORE(send->record->fate, done->err ? FAILED : SUCCEEDED);
	free(send->buf);
}

/* A flood's record is reused only after the send in its place has ended. */
static struct send *free_send(int peer, enum kind kind, unsigned number)
{
	struct send *flood = &flood_sends[peer][number % FLOOD_WINDOW];

	if (kind == FLOODED)
		return flood->task.pending ? NULL : flood;
	for (int i = 0; i < SENDS_PER_PEER; i++)
		if (!sends[peer][i].task.pending)
			return &sends[peer][i];
	return NULL;
}

/* A slow completion must not be entered in a record that has been reused. */
static void detach(int peer, const struct record *record)
{
	for (int i = 0; i < SENDS_PER_PEER; i++)
		if (sends[peer][i].record == record)
			sends[peer][i].record = NULL;
}

static ssize_t post_send(struct send *send, enum kind kind, uint64_t id)
{
	static const uint64_t flags[] = {
		0, 0, 0, FI_INJECT, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE,
	};
	struct iovec iov[3];
	struct ft_op op = {
		.peer = self.addrs[send->task.peer],
		.flags = flags[pick(FT_COUNT(flags))] | FI_REMOTE_CQ_DATA,
		.context = send,
		.data = id,
		.iov = iov,
		.iov_count = pick(4) ? 1 : FT_COUNT(iov),
		.untagged = kind == UNTAGGED,
		.tag = kind,
	};
	size_t len = send->record->len;

	if (kind != UNTAGGED && pick(2))
		return fi_tsenddata(self.ep->fid, send->buf, len, NULL, id,
				    op.peer, kind, send);
	if (len > self.ep->info->tx_attr->inject_size)
		op.flags &= ~FI_INJECT;
	if (ledger->fences && kind != FLOODED && !pick(16))
		op.flags |= FI_FENCE;
	ft_split(iov, op.iov_count, send->buf, len, &self.random);
	return ft_try_send(self.ep, &op);
}

bool message_send(int peer, enum kind kind, bool roll_call)
{
	struct stream *stream = &ledger->streams[self.seat][peer][kind];
	unsigned number = LOAD(stream->tail);
	struct record *record = &stream->records[number % STREAM_RECORDS];
	uint64_t id = identify(self.seat, peer, kind, number);
	struct send *send = free_send(peer, kind, number);
	unsigned window = kind == FLOODED ? FLOOD_WINDOW : WINDOW;

	if (!send ||
	    number - LOAD(stream->head) >= window * (roll_call ? 2 : 1))
		return false;
	detach(peer, record);
	*send = (struct send){.task.done = send_done, .record = record};
	transmit_begin(&send->task, peer);
	STORE(record->fate, POSTING);
	record->len = roll_call	      ? 1 :
		      kind == FLOODED ? pick(6000) :
					pick_length();
	record->sender = self.incarnation;
	record->first = send->task.incarnation;
	send->buf = malloc(record->len + 1);
	FT_CHECK(send->buf);
	ft_fill(send->buf, record->len, id);
	STORE(stream->tail, number + 1);
	if (!transmit_end(&send->task, post_send(send, kind, id))) {
		STORE(stream->tail, number);
		free(send->buf);
		return false;
	}
	record->last = across_hosts() ? record->first : incarnation_of(peer);
	STORE(record->fate, POSTED);
	return true;
}

bool flood_begin(int peer)
{
	if (flood_left[peer] || pick(8))
		return false;
	flood_left[peer] = pick(FLOOD_WINDOW);
	ADD(ledger->tallies[FLOODS], 1);
	return true;
}

bool floods_go_on(void)
{
	bool moved = false;

	for (int peer = 0; peer < SEATS; peer++)
		for (int i = 0; i < FLOOD_STEP && flood_left[peer] &&
				message_send(peer, FLOODED, false);
		     i++, moved = true)
			flood_left[peer]--;
	return moved;
}

static bool neglects_floods(void)
{
	static bool neglects;
	static double until;

	if (ft_now_ms() > until) {
		neglects = pick(2);
		until = ft_now_ms() + pick(LONGEST_NEGLECT_MS);
	}
	return neglects;
}

static struct record *record_at(struct stream *stream, unsigned number)
{
	return &stream->records[number % STREAM_RECORDS];
}

static bool was_for_predecessor(struct record *record)
{
	return LOAD(record->fate) != POSTING && record->last < self.incarnation;
}

static bool may_be_missing(struct record *record, int from)
{
	enum fate fate = LOAD(record->fate);

	if ((fate != SUCCEEDED || across_hosts()) &&
	    may_have_ended(from, record->sender))
		return true;
	return fate != POSTING && (record->first != self.incarnation ||
				   record->last != self.incarnation);
}

static void check_payload(const struct receive *receive,
			  const struct record *record)
{
	size_t len = record->len;
	const struct ft_done *done = &receive->done;
	size_t fits = len < receive->room ? len : receive->room;
	int from = sender_of(done->data);

	FT_EQ(done->err, fits < len ? FI_ETRUNC : 0);
	FT_EQ(done->len, fits);
	FT_EQ(done->olen, len - fits);
	ft_verify(receive->buf, fits, done->data);
	ft_verify_blank(receive->buf + receive->room, GUARD);
	if (!done->err && self.ep->info->caps & FI_SOURCE &&
	    (!across_hosts() || record->sender == self.known[from]) &&
	    receive->removals == self.removals && self.removals % 2 == 0)
		FT_EQ(done->source, self.addrs[from]);
	ADD(ledger->tallies[MESSAGES], 1);
	ADD(ledger->tallies[BYTES], fits);
}

static void account_for(const struct receive *receive, enum kind kind)
{
	unsigned number = (uint32_t) receive->done.data;
	int from = sender_of(receive->done.data);
	struct stream *stream;
	struct record *record;
	unsigned head;

	FT_CHECK(from < SEATS &&
		 (kind != DIRECTED || from == receive->task.peer));
	FT_EQ(receive->done.data, identify(from, self.seat, kind, number));
	stream = &ledger->streams[from][self.seat][kind];
	head = LOAD(stream->head);
	if (across_hosts() && (int) (number - head) < 0 &&
	    may_have_ended(from, record_at(stream, number)->sender))
		return;
	if (number - head >= LOAD(stream->tail) - head)
		FT_FAIL("message %u of kind %d from seat %d came twice or late",
			number, kind, from);
	for (; head != number; head++)
		if (!may_be_missing(record_at(stream, head), from))
			FT_FAIL("message %u of kind %d from seat %d is lost",
				head, kind, from);
	record = record_at(stream, number);
	FT_CHECK(record->first <= self.incarnation);
	FT_CHECK(!was_for_predecessor(record));
	if (receive->done.err == FI_ECONNRESET)
		FT_CHECK(may_be_missing(record, from));
	else
		check_payload(receive, record);
	heard_from[from] = record->sender * STAGES + UP;
	STORE(stream->head, number + 1);
}

static void check(const struct receive *receive, enum kind kind)
{
	if (receive->done.flags & FI_REMOTE_CQ_DATA) {
		account_for(receive, kind);
		return;
	}
	if (across_hosts()) {
		FT_CHECK(receive->done.err == FI_ECONNRESET ||
			 receive->done.err == FI_ECANCELED);
		FT_EQ(kind, DIRECTED);
		FT_CHECK(may_have_ended(receive->task.peer,
					receive->task.incarnation));
		return;
	}
	/* Only the death of its peer ends a receive without a message. */
	FT_EQ(receive->done.err, FI_ECONNRESET);
	FT_EQ(kind, DIRECTED);
	FT_CHECK(!stayed_up(receive->task.peer, receive->heard_from));
}

static enum kind kind_of(const struct queue *queue)
{
	return (enum kind)((queue - &queues[0][0]) / SEATS);
}

static void receive_done(struct task *task, const struct ft_done *done)
{
	struct receive *receive = (struct receive *) task;
	struct queue *queue = receive->queue;

	FT_CHECK(done->flags & FI_RECV);
	receive->done = *done;
	for (; queue->head != queue->tail; queue->head++) {
		receive = &queue->receives[queue->head % QUEUE_DEPTH];
		if (receive->task.pending)
			break;
		check(receive, kind_of(queue));
	}
}

static bool has_room(const struct queue *queue)
{
	return queue->tail - queue->head < QUEUE_DEPTH;
}

static struct receive *next_receive(struct queue *queue)
{
	return &queue->receives[queue->tail % QUEUE_DEPTH];
}

static void post_receive(enum kind kind, int peer)
{
	struct queue *queue = &queues[kind][peer];
	struct receive *receive = next_receive(queue);

	if (!receive->buf)
		receive->buf = malloc(LONGEST + GUARD);
	FT_CHECK(receive->buf);
	receive->task =
		(struct task){receive_done, true, peer, self.known[peer]};
	receive->queue = queue;
	receive->room = pick(16) ? LONGEST : pick_length();
	receive->heard_from = heard_from[peer];
	receive->removals = self.removals;
	ft_blank(receive->buf + receive->room, GUARD);
	queue->tail++;
	FT_OK(ft_try_recv(
		self.ep,
		FT_OP(receive->buf, receive->room,
		      kind == DIRECTED ? self.addrs[peer] : FI_ADDR_UNSPEC,
		      .flags = kind == CLAIMED ? FI_CLAIM : 0,
		      .context = receive, .untagged = kind == UNTAGGED,
		      .tag = kind)));
}

void messages_cancel(int peer)
{
	struct queue *queue = &queues[DIRECTED][peer];

	for (int i = 0; i < QUEUE_DEPTH; i++)
		if (queue->receives[i].task.pending)
			fi_cancel(&self.ep->fid->fid, &queue->receives[i]);
}

static void peek_done(struct task *task, const struct ft_done *done)
{
	if (done->err == FI_ENOMSG)
		return;
	FT_OK(-done->err);
	post_receive(CLAIMED, 0);
}

/* A claim is taken up with the context that made it. */
static void post_peek(void)
{
	struct receive *receive = next_receive(&queues[CLAIMED][0]);

	if (receive->task.pending)
		return;
	receive->task = (struct task){.done = peek_done, .pending = true};
	FT_OK(ft_try_recv(self.ep, FT_OP(NULL, 0, FI_ADDR_UNSPEC,
					 .flags = FI_PEEK | FI_CLAIM,
					 .context = receive, .tag = CLAIMED)));
}

/* Makes room in a stream whose messages died with an earlier incarnation. */
static void sweep(struct stream *stream)
{
	for (unsigned head = LOAD(stream->head);
	     head != LOAD(stream->tail) &&
	     was_for_predecessor(record_at(stream, head));)
		STORE(stream->head, ++head);
}

/* Receives are often late, so that messages arrive unexpected. */
bool messages_receive(bool eagerly)
{
	bool posted = false;

	for (int i = 0; i < KINDS * SEATS; i++) {
		enum kind kind = i / SEATS;
		int peer = i % SEATS;

		sweep(&ledger->streams[peer][self.seat][kind]);
		if ((peer && kind != DIRECTED) ||
		    !has_room(&queues[kind][peer]))
			continue;
		if (kind == CLAIMED) {
			post_peek();
		} else if (kind == FLOODED) {
			while ((eagerly || !neglects_floods()) &&
			       has_room(&queues[kind][peer]))
				post_receive(kind, peer);
		} else if (eagerly || pick(4)) {
			post_receive(kind, peer);
			posted = true;
		}
	}
	return posted;
}

static unsigned unaccounted(int from, enum kind kind)
{
	struct stream *stream = &ledger->streams[from][self.seat][kind];

	return LOAD(stream->tail) - LOAD(stream->head);
}

bool messages_are_settled(void)
{
	for (int i = 0; i < KINDS * SEATS; i++)
		if (unaccounted(i % SEATS, i / SEATS))
			return false;
	return true;
}

void messages_describe(void)
{
	for (int i = 0; i < KINDS * SEATS; i++)
		if (unaccounted(i % SEATS, i / SEATS))
			printf("  seat %d awaits %u of kind %d from seat %d\n",
			       self.seat, unaccounted(i % SEATS, i / SEATS),
			       i / SEATS, i % SEATS);
}
