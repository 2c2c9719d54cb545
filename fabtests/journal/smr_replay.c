/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Positions, replay and trimming, one rule a case. Rank 0 records and sends;
 * rank 1 receives under a fixed name, as one endpoint after another.
 */
#include <fcntl.h>
#include <rdma/fi_ext_smr.h>
#include <string.h>
#include <unistd.h>

#include "harness/journal.h"
#include "harness/observe.h"

#define SENDER 0
#define ANY FI_ADDR_UNSPEC
#define MAX_RUNS 600
#define SMALL_QUEUE 4

struct position {
	size_t count;
	struct fi_smr_run runs[MAX_RUNS];
};

static const struct position empty;
static struct fi_smr_journal_ops *journal;

static void open_ops(struct ft_ep *ep)
{
	FT_OK(fi_open_ops(&ep->fid->fid, FI_SMR_JOURNAL_OPS, 0,
			  (void **) &journal, NULL));
	FT_EQ(journal->size, sizeof(*journal));
}

static struct ft_ep *open_disabled(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	ft_name(name, "receiver");
	ep = ft_open(.name = name, .wait = FI_WAIT_UNSPEC, .disabled = true);
	open_ops(ep);
	return ep;
}

/* With no position, the new endpoint is not a restored one. */
static struct ft_ep *restart(struct ft_ep *old, const struct position *from)
{
	struct ft_ep *ep;

	if (old)
		ft_close(old);
	ep = open_disabled();
	if (from)
		FT_OK(journal->restore(ep->fid, from->runs, from->count));
	FT_OK(fi_enable(ep->fid));
	return ep;
}

/* Collective. The sender has the receiver at address 0. */
static struct ft_ep *start(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	if (ft_rank == SENDER) {
		ft_journal_enable();
		ep = ft_open(.wait = FI_WAIT_UNSPEC);
		ft_name(name, "receiver");
		ft_insert(ep, name);
	} else {
		ep = restart(NULL, &empty);
	}
	ft_barrier();
	return ep;
}

static void read_position(struct ft_ep *ep, struct position *position)
{
	position->count = MAX_RUNS;
	FT_OK(journal->position(ep->fid, position->runs, &position->count));
}

/* Collective: tags 0 to count - 1 are sent, and have all arrived. */
static void send_series(struct ft_ep *ep, int count, size_t len)
{
	if (ft_rank == SENDER) {
		for (int tag = 0; tag < count; tag++)
			ft_send_checked(ep, 0, len, tag);
		ft_flush(ep, 0);
	} else {
		ft_await_flush(ep);
	}
}

static void receive_series(struct ft_ep *ep, int first, int end, size_t len)
{
	for (int tag = first; tag < end; tag++)
		ft_recv_checked(ep, ANY, len, tag);
}

static void expect_no_more(struct ft_ep *ep)
{
	static char spare;

	ft_recv(ep, &spare, 1, .peer = ANY, .ignore = ~0ULL);
	ft_expect_none(&ep->rx);
}

/* More runs than a queue has slots, and a wildcard shows the order. */
static void holes(void)
{
	struct ft_ep *ep = start();
	static struct position at;
	char buf[8];

	send_series(ep, 1100, sizeof(buf));
	if (ft_rank != SENDER) {
		for (int tag = 1099; tag > 0; tag -= 2)
			ft_recv_checked(ep, ANY, sizeof(buf), tag);
		read_position(ep, &at);
		FT_EQ(at.count, 551);
		FT_CHECK(!at.runs[0].end && at.runs[1].first == 1);
	}
	/* The sender is away while the position fills its queue. */
	ft_barrier_idle();
	if (ft_rank != SENDER) {
		ep = restart(ep, &at);
		ft_expect_none(&ep->rx);
	}
	ft_barrier_idle();
	if (ft_rank != SENDER) {
		for (int tag = 0; tag < 1100; tag += 2) {
			ft_recv(ep, buf, 8, .peer = ANY, .ignore = ~0ULL);
			FT_EQ(ft_await(&ep->rx, buf).tag, tag);
		}
		read_position(ep, &at);
		FT_CHECK(at.count == 1 && at.runs[0].end == 1101);
		expect_no_more(ep);
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
}

static void every_size(void)
{
	struct ft_ep *ep = start();
	char *buf = ft_payload(3, 9);

	if (ft_rank == SENDER) {
		FT_EACH_SIZE(len)
			ft_send_checked(ep, 0, len, len);
		FT_POST(fi_injectdata(ep->fid, buf, 3, 77, 0));
	}
	for (int life = 0; life < 2 && ft_rank != SENDER; life++) {
		FT_EACH_SIZE(len)
			ft_recv_checked(ep, ANY, len, len);
		ft_blank(buf, 3);
		ft_recv(ep, buf, 3, .peer = ANY, .untagged = true);
		ft_expect(&ep->rx, .context = buf, .data = 77,
			  .flags = FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
		ft_verify(buf, 3, 9);
		if (!life)
			ep = restart(ep, &empty);
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
}

static void what_counts_as_completed(void)
{
	struct ft_ep *ep = start();
	static struct position at;
	char buf[8], claim;

	send_series(ep, 5, sizeof(buf));
	if (ft_rank == SENDER)
		return;
	ft_recv(ep, buf, 8, .peer = ANY, .tag = 0);
	read_position(ep, &at);
	FT_EQ(at.runs[0].end, 0);
	ft_await(&ep->rx, buf);
	ft_recv(ep, buf, 1, .peer = ANY, .tag = 1);
	ft_await_error(&ep->rx, buf, FI_ETRUNC);
	ft_recv(ep, buf, 0, .peer = ANY, .tag = 2,
		.flags = FI_PEEK | FI_DISCARD);
	ft_await(&ep->rx, buf);
	ft_recv(ep, &claim, 0, .peer = ANY, .tag = 3,
		.flags = FI_PEEK | FI_CLAIM);
	ft_await(&ep->rx, &claim);
	read_position(ep, &at);
	FT_EQ(at.runs[0].end, 3);
	ep = restart(ep, &at);
	receive_series(ep, 3, 5, sizeof(buf));
	expect_no_more(ep);
}

static void silent_receive_counts(void)
{
	static struct position at;
	struct ft_ep *ep;
	char byte;

	ft_journal_enable();
	ep = ft_open(.selective = FI_RECV, .disabled = true);
	open_ops(ep);
	FT_OK(journal->restore(ep->fid, NULL, 0));
	FT_OK(fi_enable(ep->fid));
	FT_OK(fi_getname(&ep->fid->fid, ep->name, &(size_t){FT_NAME_SIZE}));
	ft_recv(ep, &byte, 1, .peer = ANY, .silent = true);
	ft_send(ep, &at, 1, ft_insert(ep, ep->name), FI_DELIVERY_COMPLETE);
	ft_await(&ep->tx, &at);
	read_position(ep, &at);
	FT_CHECK(at.count == 1 && at.runs[0].end == 1);
}

/* Its new journal counts from 0, beside the old one. */
static void sender_restarts(void)
{
	static struct position at;
	char name[FT_NAME_SIZE];
	struct ft_ep *ep;

	ft_journal_enable();
	ft_keep_warnings();
	ep = restart(NULL, &empty);
	ft_name(name, "sender");
	for (int life = 0; life < 2; life++) {
		struct ft_ep *sender = ft_open(.name = name);

		ft_send_checked(sender, ft_insert(sender, ep->name), 8, life);
		ft_recv_checked(ep, ANY, 8, life);
		FT_EQ(ft_warnings("take a new checkpoint"), life);
		ft_close(sender);
	}
	read_position(ep, &at);
	FT_CHECK(at.count == 2 && at.runs[0].journal != at.runs[1].journal);
	FT_CHECK(at.runs[0].end == 1 && at.runs[1].end == 1);
}

/* Each life is sent one message, and has the earlier ones replayed. */
static void live_as_scalable(struct ft_ep *home, struct ft_ep *sender, int life)
{
	struct ft_ep rx = {0};
	char name[FT_NAME_SIZE];
	struct fid_ep *sep;

	ft_name(name, "receiver");
	FT_OK(fi_scalable_ep(home->domain, home->info, &sep, NULL));
	FT_OK(fi_setname(&sep->fid, name, sizeof(name)));
	FT_OK(fi_scalable_ep_bind(sep, &home->av->fid, 0));
	FT_OK(fi_rx_context(sep, 0, NULL, &rx.fid, NULL));
	FT_OK(fi_ep_bind(rx.fid, &home->rx.fid->fid, FI_RECV));
	rx.rx = home->rx;
	open_ops(&rx);
	FT_OK(journal->restore(rx.fid, NULL, 0));
	FT_OK(fi_enable(rx.fid));
	ft_send_checked(sender, 0, 8, life);
	receive_series(&rx, 0, life + 1, 8);
	FT_OK(fi_close(&rx.fid->fid));
	FT_OK(fi_close(&sep->fid));
}

static void scalable_receiver(void)
{
	struct ft_ep *home, *sender;
	char name[FT_NAME_SIZE];

	ft_journal_enable();
	home = ft_open(0);
	sender = ft_open(0);
	ft_name(name, "receiver");
	ft_insert(sender, name);
	for (int life = 0; life < 2; life++)
		live_as_scalable(home, sender, life);
}

/* Rank 1 is killed, and rank 2 takes its name. */
static void failed_send_is_replayed(void)
{
	char *buf = ft_payload(FT_LONG, 1), fenced;
	struct ft_ep *ep = NULL;

	if (ft_rank == 2)
		ft_barrier();
	else
		ep = start();
	if (ft_rank == SENDER) {
		ft_send(ep, buf, FT_LONG, .tag = 1, .flags = FI_MATCH_COMPLETE);
		ft_send(ep, &fenced, 0, .tag = 2, .flags = FI_FENCE);
		ft_kill(1);
		ft_await_error(&ep->tx, buf, FI_ECONNRESET);
		ft_await_error(&ep->tx, &fenced, FI_ECANCELED);
	}
	while (ft_rank == 1)
		ft_progress();
	ft_barrier();
	ft_blank(buf, FT_LONG);
	if (ft_rank == 2) {
		ep = restart(NULL, &empty);
		ft_recv(ep, buf, FT_LONG, .peer = ANY, .tag = 1);
		ft_expect(&ep->rx, .context = buf, .len = FT_LONG);
		ft_verify(buf, FT_LONG, 1);
		expect_no_more(ep);
	}
	ft_barrier();
	ft_expect_none(&ep->tx);
}

static void new_sends_wait(void)
{
	struct ft_ep *ep = start();
	char buf[8];

	send_series(ep, 3, sizeof(buf));
	ft_barrier_idle();
	if (ft_rank != SENDER)
		ep = restart(ep, &empty);
	ft_barrier_idle();
	for (int i = 0; i < 20 && ft_rank == SENDER; i++) {
		FT_RETURNS(fi_tinject(ep->fid, buf, 0, 0, 3), -FI_EAGAIN);
		ft_progress();
		ft_sleep_ms(1);
	}
	ft_barrier_idle();
	if (ft_rank == SENDER)
		ft_send_checked(ep, 0, sizeof(buf), 4);
	for (uint64_t i = 0; i < 5 && ft_rank != SENDER; i++) {
		ft_recv(ep, buf, 8, .peer = ANY, .ignore = ~0ULL);
		FT_EQ(ft_await(&ep->rx, buf).tag, i == 3 ? FT_FLUSH_TAG : i);
	}
}

/* It must find the receiver, and fill its queue many times, from its sleep. */
static void sleeping_sender(void)
{
	struct ft_ep *ep = start();
	struct fi_cq_tagged_entry entry;
	char name[FT_NAME_SIZE];

	send_series(ep, 5000, 1000);
	if (ft_rank == SENDER) {
		ft_recv(ep, name, 0, .peer = ANY);
		ft_tell(1, ep->name, sizeof(name));
		FT_EQ(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
		return;
	}
	ft_hear(SENDER, name, sizeof(name));
	ep = restart(ep, &empty);
	receive_series(ep, 0, 5000, 1000);
	ft_send_checked(ep, ft_insert(ep, name), 0, 0);
}

/* It is asleep when the sender, of which it knows nothing, makes contact. */
static void sleeping_receiver(void)
{
	struct ft_ep *ep = start();
	struct fi_cq_tagged_entry entry;

	send_series(ep, 0, 0);
	if (ft_rank == SENDER)
		return;
	ep = restart(ep, &empty);
	ft_recv(ep, &entry, 0, .peer = ANY, .tag = FT_FLUSH_TAG);
	FT_EQ(fi_cq_sread(ep->rx.fid, &entry, 1, NULL, -1), 1);
}

/* Held behind a fence, they would take the room that the replay needs. */
static void fenced_sends_wait(void)
{
	struct ft_ep *ep = start();

	send_series(ep, 1, FT_LONG);
	send_series(ep, 3000, 8);
	ft_barrier_idle();
	if (ft_rank != SENDER)
		ep = restart(ep, &empty);
	ft_barrier_idle();
	if (ft_rank == SENDER) {
		for (int tag = 0; tag < 2 * SMALL_QUEUE; tag++)
			ft_send(ep, NULL, 0, .tag = tag, .flags = FI_FENCE);
		ft_drain(&ep->tx, 2 * SMALL_QUEUE);
	} else {
		receive_series(ep, 0, 1, FT_LONG);
		receive_series(ep, 0, 3000, 8);
		receive_series(ep, 0, 2 * SMALL_QUEUE, 0);
	}
}

static void unrestored_gets_nothing(void)
{
	struct ft_ep *ep = start();

	send_series(ep, 3, 8);
	if (ft_rank != SENDER)
		ep = restart(ep, NULL);
	ft_barrier();
	if (ft_rank == SENDER) {
		ft_send_checked(ep, 0, 8, 3);
	} else {
		ft_recv_checked(ep, ANY, 8, 3);
		expect_no_more(ep);
	}
}

/* Collective: both ends learn that the position cannot be served. */
static void expect_refusal(struct ft_ep *ep, const struct position *at, int err)
{
	if (ft_rank != SENDER) {
		ep = restart(ep, at);
		ft_await_error(&ep->rx, NULL, err);
	}
	ft_barrier();
	if (ft_rank == SENDER)
		FT_RETURNS(FT_RETRY(fi_inject(ep->fid, "", 1, 0)), -err);
}

static void trimming(void)
{
	struct ft_ep *ep = start();
	static struct position at;

	send_series(ep, 100, 100000);
	if (ft_rank != SENDER) {
		FT_CHECK(ft_journal_stat().st_blocks * 512 > 10000000);
		receive_series(ep, 0, 90, 100000);
		read_position(ep, &at);
		FT_OK(journal->trim(ep->fid, at.runs, at.count));
		while (ft_journal_stat().st_blocks * 512 > 1500000)
			ft_progress();
		FT_EQ(ft_journal_count("", "seq"), 11);
		ep = restart(ep, &at);
		receive_series(ep, 90, 100, 100000);
	}
	expect_refusal(ep, &empty, FI_ENODATA);
}

/* Each journal has another destination's messages in between. */
static void two_senders(void)
{
	char name[FT_NAME_SIZE];
	static struct position at;
	struct ft_ep *ep;

	if (ft_rank == 1) {
		ep = restart(NULL, &empty);
		ft_barrier();
		receive_series(ep, 0, 5, 20000);
		receive_series(ep, 200, 215, 20000);
		read_position(ep, &at);
		FT_CHECK(at.count == 2 &&
			 at.runs[0].end + at.runs[1].end == 20);
		FT_OK(journal->trim(ep->fid, at.runs, at.count));
		ft_barrier();
		ep = restart(ep, &at);
		receive_series(ep, 215, 220, 20000);
		receive_series(ep, 5, 20, 20000);
		expect_no_more(ep);
		return;
	}
	ft_journal_enable();
	ep = ft_open(0);
	ft_name(name, "receiver");
	ft_insert(ep, name);
	ft_insert(ep, ep->name);
	ft_barrier();
	for (int i = 0; i < 20; i++) {
		ft_send_checked(ep, 1, 100, i);
		ft_send_checked(ep, 0, 20000, 100 * ft_rank + i);
	}
	ft_barrier();
}

static void headers_only(void)
{
	struct ft_ep *ep = start();

	send_series(ep, 1, 8);
	expect_refusal(ep, &empty, FI_ENODATA);
}

static void position_from_the_future(void)
{
	struct ft_ep *ep = start();
	static struct position at;

	send_series(ep, 0, 8);
	if (ft_rank != SENDER) {
		read_position(ep, &at);
		at.runs[0].end++;
	}
	expect_refusal(ep, &at, FI_EINVAL);
}

/* The sender has sent this name nothing, and would count from 0. */
static void position_of_another_name(void)
{
	struct ft_ep *ep = start();
	char name[FT_NAME_SIZE];
	static struct position at;

	send_series(ep, 0, 8);
	if (ft_rank != SENDER) {
		read_position(ep, &at);
		ft_close(ep);
		ep = ft_open(.disabled = true);
		FT_OK(journal->restore(ep->fid, at.runs, at.count));
		FT_OK(fi_enable(ep->fid));
		ft_await_error(&ep->rx, NULL, FI_EINVAL);
		FT_OK(fi_getname(&ep->fid->fid, name, &(size_t){sizeof(name)}));
		ft_tell(SENDER, name, sizeof(name));
	} else {
		fi_addr_t renamed;

		ft_hear(1, name, sizeof(name));
		renamed = ft_insert(ep, name);
		FT_RETURNS(FT_RETRY(fi_inject(ep->fid, "", 1, renamed)),
			   -FI_EINVAL);
	}
}

static void damaged_journal(void)
{
	struct ft_ep *ep = start();

	send_series(ep, 1, FT_LONG);
	if (ft_rank != SENDER) {
		int fd = open(ft_journal_path(), O_WRONLY | O_CLOEXEC);

		FT_EQ(pwrite(fd, "scribble", 8, 5000), 8);
		close(fd);
	}
	expect_refusal(ep, &empty, FI_EIO);
}

static void misuse(void)
{
	struct fi_smr_run run = {"fi_smr://nobody", 1, 0, 5}, bad = run;
	struct ft_ep *ep = restart(NULL, NULL);
	size_t count = 0;
	void *ops;

	FT_RETURNS(journal->position(ep->fid, NULL, &count), -FI_EOPBADSTATE);
	FT_RETURNS(journal->restore(ep->fid, NULL, 0), -FI_EOPBADSTATE);
	ft_close(ep);
	ep = open_disabled();
	FT_RETURNS(fi_open_ops(&ep->fid->fid, FI_SMR_HEAP_OPS, 0, &ops, NULL),
		   -FI_ENOSYS);
	FT_RETURNS(
		fi_open_ops(&ep->fid->fid, FI_SMR_JOURNAL_OPS, 1, &ops, NULL),
		-FI_EBADFLAGS);
	FT_RETURNS(journal->trim(ep->fid, NULL, 0), -FI_EOPBADSTATE);
	FT_RETURNS(journal->trim(ep->fid, NULL, 1), -FI_EINVAL);
	FT_RETURNS(journal->position(ep->fid, &run, NULL), -FI_EINVAL);
	FT_RETURNS(journal->restore(ep->fid, NULL, 1), -FI_EINVAL);
	bad.first = 6;
	FT_RETURNS(journal->restore(ep->fid, &bad, 1), -FI_EINVAL);
	bad = run;
	memset(bad.sender, 'x', sizeof(bad.sender));
	FT_RETURNS(journal->restore(ep->fid, &bad, 1), -FI_EINVAL);
	FT_OK(journal->restore(ep->fid, &run, 1));
	FT_OK(fi_enable(ep->fid));
	FT_RETURNS(journal->position(ep->fid, NULL, &count), -FI_ETOOSMALL);
	FT_EQ(count, 1);
	FT_OK(journal->position(ep->fid, &bad, &count));
	FT_CHECK(!memcmp(&bad, &run, sizeof(run)));
	bad.end++;
	FT_RETURNS(journal->trim(ep->fid, &bad, 1), -FI_EINVAL);
}

static const struct ft_case cases[] = {
	{FT_CASE(holes)},
	{FT_CASE(every_size), .variants = ft_every_method},
	{FT_CASE(what_counts_as_completed)},
	{FT_CASE(silent_receive_counts), .ranks = 1},
	{FT_CASE(sender_restarts), .ranks = 1},
	{FT_CASE(scalable_receiver), .ranks = 1},
	{FT_CASE(failed_send_is_replayed), .ranks = 3},
	{FT_CASE(new_sends_wait)},
	{FT_CASE(fenced_sends_wait),
	 .env = "FI_SMR_TX_SIZE=" FT_TEXT(SMALL_QUEUE)},
	{FT_CASE(sleeping_sender)},
	{FT_CASE(sleeping_receiver)},
	{FT_CASE(unrestored_gets_nothing)},
	{FT_CASE(trimming)},
	{FT_CASE(two_senders), .ranks = 3},
	{FT_CASE(headers_only), .env = "FI_SMR_JOURNAL_HEADERS_ONLY=1"},
	{FT_CASE(position_from_the_future)},
	{FT_CASE(position_of_another_name)},
	{FT_CASE(damaged_journal)},
	{FT_CASE(misuse), .ranks = 1},
};

int main(int argc, char **argv)
{
	return ft_journal_main(argc, argv, cases, FT_COUNT(cases));
}
