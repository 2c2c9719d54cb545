/* SPDX-License-Identifier: BSD-2-Clause */
/* Which receive a message meets: tags, sources, peek, claim and cancel. */
#include "harness/harness.h"

#define DIRECTED (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE)
#define ANY FI_ADDR_UNSPEC
#define TAG 0x1234
#define DATA 0x8877665544332211ULL
#define DEEP 1000

enum {
	SENDER,
	RECEIVER
};

static struct ft_ep *open_looped(uint64_t caps)
{
	struct ft_ep *ep = ft_open(.caps = caps);

	FT_EQ(ft_insert(ep, ep->name), 0);
	return ep;
}

/* An empty message that the receiver can tell from others by its CQ data. */
static void send_mark(struct ft_ep *ep, fi_addr_t to, uint64_t tag,
		      uint64_t mark)
{
	FT_POST(fi_tinjectdata(ep->fid, NULL, 0, mark, to, tag));
}

static void every_tag_bit(void)
{
	struct ft_ep *ep = open_looped(FI_TAGGED);
	char slot[64];

	FT_CHECK(ep->info->ep_attr->mem_tag_format >> 63);
	for (int bit = 0; bit < 64; bit++)
		ft_recv(ep, &slot[bit], .tag = 1ULL << bit);
	ft_send_checked(ep, 0, 8, 0);
	for (int bit = 63; bit >= 0; bit--) {
		send_mark(ep, 0, 1ULL << bit, 1);
		FT_CHECK(ft_next(&ep->rx).context == &slot[bit]);
	}
	ft_recv_checked(ep, ANY, 8, 0);
}

static void ignored_bits(void)
{
	struct ft_ep *ep = open_looped(FI_TAGGED);
	char slot;

	send_mark(ep, 0, 0x2200, 1);
	send_mark(ep, 0, 0x1234, 2);
	send_mark(ep, 0, 0x12ff, 3);
	ft_flush(ep, 0);
	ft_await_flush(ep);
	ft_recv(ep, &slot, .tag = 0x1277, .ignore = 0xff);
	ft_expect(&ep->rx, .context = &slot, .tag = 0x1234, .data = 2);
	ft_recv(ep, &slot, .ignore = ~0ULL);
	ft_expect(&ep->rx, .context = &slot, .tag = 0x2200, .data = 1);
	ft_recv(ep, &slot, .tag = 0x12fe);
	ft_expect_none(&ep->rx);
}

static void tagged_apart_from_plain(void)
{
	struct ft_ep *ep = open_looped(FI_MSG | FI_TAGGED);
	char plain, tagged;

	ft_recv(ep, &plain, .untagged = true);
	send_mark(ep, 0, 0, 1);
	ft_expect_none(&ep->rx);
	FT_POST(fi_injectdata(ep->fid, NULL, 0, 2, 0));
	ft_expect(&ep->rx, .context = &plain, .data = 2);

	FT_POST(fi_injectdata(ep->fid, NULL, 0, 3, 0));
	ft_recv(ep, &tagged, .ignore = ~0ULL);
	ft_expect(&ep->rx, .context = &tagged, .data = 1);
	ft_recv(ep, &tagged, .ignore = ~0ULL);
	ft_expect_none(&ep->rx);
}

/* Receives of every kind match in posting order, behind ft_arg others. */
static void posting_order(void)
{
	struct ft_ep *ep = open_looped(DIRECTED);
	char slot[24];

	for (long i = 0; i < ft_arg; i++)
		ft_recv(ep, NULL, .tag = (i + 1) << 16, .context = ep);
	for (size_t i = 0; i < sizeof(slot); i++)
		ft_recv(ep, &slot[i], .peer = i % 2 ? ANY : 0, .tag = TAG,
			.ignore = i % 3 * 0xf);
	for (size_t i = 0; i < sizeof(slot); i++) {
		send_mark(ep, 0, TAG, i + 1);
		ft_expect(&ep->rx, .context = &slot[i], .data = i + 1);
	}
}

static void deep_unexpected_queue(void)
{
	struct ft_ep *ep = open_looped(DIRECTED);

	for (uint64_t i = 0; i < 2 * DEEP; i++)
		send_mark(ep, 0, i % DEEP << 8 | i % 7, i + 1);
	ft_flush(ep, 0);
	ft_await_flush(ep);
	for (uint64_t i = DEEP; i--;) {
		for (uint64_t lap = 0; lap < 2; lap++) {
			ft_recv(ep, NULL, .peer = i % 2 ? ANY : 0,
				.tag = i << 8, .ignore = 0xff, .context = ep);
			ft_expect(&ep->rx, .context = ep,
				  .data = lap * DEEP + i + 1);
		}
	}
}

static void directed(void)
{
	struct ft_ep *ep = ft_join(.caps = DIRECTED);
	bool untagged = ft_arg;

	FT_EACH_SIZE(len) {
		void *buf = ft_payload(len, ft_rank);

		/* Rank 2's message passes a receive that waits for rank 1. */
		if (!ft_rank)
			ft_recv(ep, buf, len, 1, .untagged = untagged);
		for (int from = 2; from > 0; from--) {
			ft_barrier();
			if (ft_rank != from)
				continue;
			ft_send(ep, buf, len, 0, FI_DELIVERY_COMPLETE,
				.untagged = untagged);
			ft_await(&ep->tx, buf);
		}
		if (ft_rank)
			continue;
		FT_EQ(ft_await(&ep->rx, buf).source, 1);
		ft_verify(buf, len, 1);
		ft_recv(ep, buf, len, 2, .untagged = untagged);
		FT_EQ(ft_await(&ep->rx, buf).source, 2);
		ft_verify(buf, len, 2);
	}
}

static void source_ignored_unless_asked_for(void)
{
	struct ft_ep *ep = ft_join(.caps = FI_TAGGED);

	FT_CHECK(!(ep->info->caps & FI_DIRECTED_RECV));
	ft_send_checked(ep, !ft_rank, 8, TAG);
	ft_recv_checked(ep, ft_rank, 8, TAG);
}

/* Only the sender knows the other's name; the receiver gets it as text. */
static struct ft_ep *open_one_way(uint64_t caps, char *sender)
{
	struct ft_ep *ep = ft_open(.caps = caps);

	ft_tell(!ft_rank, ep->name, FT_NAME_SIZE);
	ft_hear(!ft_rank, sender, FT_NAME_SIZE);
	if (ft_rank == SENDER)
		FT_EQ(ft_insert(ep, sender), 0);
	return ep;
}

static void unknown_sender(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep = open_one_way(DIRECTED, name);

	if (ft_rank == SENDER) {
		for (int lap = 0; lap < 2; lap++)
			FT_EACH_SIZE(len)
				ft_send_checked(ep, 0, len, lap);
		ft_flush(ep, 0);
		ft_recv_checked(ep, 0, FT_LONG, TAG);
		return;
	}
	FT_EACH_SIZE(len)
		FT_EQ(ft_recv_checked(ep, ANY, len, 0).source,
		      FI_ADDR_NOTAVAIL);
	ft_await_flush(ep);
	/* Nothing was inserted for us; what is queued now gains a source. */
	FT_EQ(ft_insert(ep, ep->name), 0);
	FT_EQ(ft_insert(ep, name), 1);
	ft_recv(ep, NULL, .peer = 0, .tag = 1, .context = ep);
	FT_EACH_SIZE(len)
		FT_EQ(ft_recv_checked(ep, 1, len, 1).source, 1);
	ft_expect_none(&ep->rx);
	ft_send_checked(ep, 1, FT_LONG, TAG);
}

static void source_err(void)
{
	char name[FT_NAME_SIZE];
	struct ft_ep *ep = open_one_way(DIRECTED | FI_SOURCE_ERR, name);
	struct ft_done done = {0};

	FT_EACH_SIZE(len) {
		void *buf = ft_alloc(len);

		if (ft_rank == SENDER) {
			ft_send_checked(ep, 0, len, TAG);
			continue;
		}
		ft_recv(ep, buf, len, ANY, .tag = TAG);
		done = ft_expect(&ep->rx, .context = buf, .len = len,
				 .tag = TAG, .err = FI_EADDRNOTAVAIL);
		ft_verify(buf, len, TAG);
		FT_EQ(done.err_data_size, FT_NAME_SIZE);
	}
	if (ft_rank == SENDER) {
		ft_send_checked(ep, 0, 8, TAG);
		ft_recv_checked(ep, 0, 8, TAG);
	} else {
		ft_send_checked(ep, ft_insert(ep, done.err_data), 8, TAG);
		FT_EQ(ft_recv_checked(ep, ANY, 8, TAG).source, 0);
	}
}

static void user_id(void)
{
	struct ft_ep *ep = ft_open(.caps = DIRECTED | FI_AV_USER_ID);
	fi_addr_t addr = 77;

	FT_EQ(fi_av_insert(ep->av, ep->name, 1, &addr, FI_AV_USER_ID, NULL), 1);
	FT_EQ(addr, 0);
	ft_send_checked(ep, addr, 8, TAG);
	FT_EQ(ft_recv_checked(ep, addr, 8, TAG).source, 77);
}

static void peek_misses(struct ft_ep *ep, fi_addr_t from, uint64_t tag)
{
	struct fi_context context;

	ft_recv(ep, NULL, 0, from, FI_PEEK, .tag = tag, .context = &context);
	ft_await_error(&ep->rx, &context, FI_ENOMSG);
}

static void peek_finds(struct ft_ep *ep, size_t len, uint64_t flags,
		       struct fi_context *context)
{
	struct ft_done done;

	ft_recv(ep, NULL, 0, ANY, FI_PEEK | flags, .tag = TAG ^ 1, .ignore = 1,
		.context = context);
	done = ft_expect(&ep->rx, .context = context, .tag = TAG, .data = DATA);
	FT_EQ(done.len, len);
	FT_EQ(done.source, SENDER);
	FT_CHECK(done.flags & FI_TAGGED && done.flags & FI_REMOTE_CQ_DATA);
	FT_CHECK(!done.buf);
}

static void take_after_peek(struct ft_ep *ep, size_t len)
{
	struct fi_context context;

	peek_finds(ep, len, 0, &context);
	peek_finds(ep, len, 0, &context);
	peek_misses(ep, RECEIVER, TAG);
	peek_misses(ep, ANY, TAG + 1);
	ft_recv_checked(ep, ANY, len, TAG);
}

static void take_by_claim(struct ft_ep *ep, size_t len, size_t room)
{
	struct fi_context context;
	void *buf = ft_alloc(room);

	peek_finds(ep, len, FI_CLAIM, &context);
	peek_misses(ep, ANY, TAG);
	/* The context alone finds it, whatever the address and tag. */
	ft_recv(ep, buf, room, RECEIVER, FI_CLAIM, .context = &context);
	ft_expect(&ep->rx, .context = &context, .len = room, .tag = TAG,
		  .data = DATA, .olen = len - room,
		  .err = room < len ? FI_ETRUNC : 0);
	ft_verify(buf, room, TAG);
}

static void discard_after_claim(struct ft_ep *ep, size_t len)
{
	struct fi_context context;
	void *buf = ft_alloc(len);

	peek_finds(ep, len, FI_CLAIM, &context);
	ft_recv(ep, buf, len, ANY, FI_CLAIM | FI_DISCARD, .context = &context);
	ft_await(&ep->rx, &context);
	ft_verify_blank(buf, len);
}

enum probe {
	PEEK,
	CLAIM,
	CLAIM_SHORT,
	PEEK_DISCARD,
	CLAIM_DISCARD
};

static void probe_one(struct ft_ep *ep, size_t len)
{
	struct fi_context context;

	if (ft_arg == PEEK)
		take_after_peek(ep, len);
	else if (ft_arg == CLAIM || ft_arg == CLAIM_SHORT)
		take_by_claim(ep, len, ft_arg == CLAIM ? len : len / 2);
	else if (ft_arg == PEEK_DISCARD)
		peek_finds(ep, len, FI_DISCARD, &context);
	else
		discard_after_claim(ep, len);
	peek_misses(ep, ANY, TAG);
}

/* Each message comes once with its sender waiting, and once buffered. */
static void probe(void)
{
	struct ft_ep *ep = ft_join(.caps = DIRECTED);

	FT_EACH_SIZE(len) {
		for (int waits = 0; waits < 2; waits++) {
			void *buf = ft_payload(len, TAG);
			uint64_t level = waits ? FI_MATCH_COMPLETE : 0;

			ft_barrier();
			if (ft_rank == RECEIVER) {
				ft_await_flush(ep);
				probe_one(ep, len);
				continue;
			}
			ft_send(ep, buf, len, RECEIVER,
				level | FI_REMOTE_CQ_DATA, .tag = TAG,
				.data = DATA);
			if (waits)
				ft_flush(ep, RECEIVER);
			ft_await(&ep->tx, buf);
			if (!waits)
				ft_flush(ep, RECEIVER);
		}
	}
}

static void claims_in_any_order(void)
{
	struct ft_ep *ep = open_looped(DIRECTED);
	struct fi_context context[8];

	for (size_t i = 0; i < FT_COUNT(context); i++) {
		send_mark(ep, 0, TAG, i + 1);
		ft_flush(ep, 0);
		ft_await_flush(ep);
		ft_recv(ep, NULL, 0, ANY, FI_PEEK | FI_CLAIM, .tag = TAG,
			.context = &context[i]);
		ft_expect(&ep->rx, .context = &context[i], .data = i + 1);
	}
	/* The first stays claimed when the endpoint closes. */
	for (size_t i = FT_COUNT(context) - 1; i > 0; i--) {
		ft_recv(ep, NULL, 0, ANY, FI_CLAIM, .context = &context[i]);
		ft_expect(&ep->rx, .context = &context[i], .data = i + 1);
	}
}

static void cancel(void)
{
	struct ft_ep *ep = open_looped(DIRECTED);
	bool untagged = ft_arg;
	uint64_t flags = FI_RECV | (untagged ? FI_MSG : FI_TAGGED);
	void *first = ft_alloc(8), *second = ft_alloc(8);
	void *out = ft_payload(8, 0);

	ft_recv(ep, first, 8, ANY, .untagged = untagged, .context = ep);
	ft_recv(ep, second, 8, 0, .untagged = untagged, .context = ep);
	FT_OK(fi_cancel(&ep->fid->fid, out));
	ft_expect_none(&ep->rx);

	/* Of two receives with one context, one goes. */
	FT_OK(fi_cancel(&ep->fid->fid, ep));
	ft_expect(&ep->rx, .context = ep, .flags = flags, .err = FI_ECANCELED);
	ft_send(ep, out, 8, 0, .untagged = untagged);
	ft_expect(&ep->rx, .context = ep, .flags = flags, .len = 8);
	ft_verify_blank(first, 8);
	ft_verify(second, 8, 0);

	FT_OK(fi_cancel(&ep->fid->fid, ep));
	ft_expect_none(&ep->rx);
}

static const struct ft_case cases[] = {
	{FT_CASE(every_tag_bit), .ranks = 1},
	{FT_CASE(ignored_bits), .ranks = 1},
	{FT_CASE(tagged_apart_from_plain), .ranks = 1},
	{FT_CASE(posting_order), .ranks = 1},
	{"deep_posting_order", posting_order, .ranks = 1, .arg = 500},
	{FT_CASE(deep_unexpected_queue), .ranks = 1},
	{"directed_tagged", directed, .variants = ft_cma_on_off, .ranks = 3},
	{"directed_plain", directed, .ranks = 3, .arg = true},
	{FT_CASE(source_ignored_unless_asked_for)},
	{FT_CASE(unknown_sender), ft_cma_on_off},
	{FT_CASE(source_err), ft_cma_on_off},
	{FT_CASE(user_id), .ranks = 1},
	{"peek", probe, .variants = ft_cma_on_off, .arg = PEEK},
	{"claim", probe, .variants = ft_every_method, .arg = CLAIM},
	{"claim_short", probe, .variants = ft_cma_on_off, .arg = CLAIM_SHORT},
	{"peek_discard", probe, .variants = ft_every_method,
	 .arg = PEEK_DISCARD},
	{"claim_discard", probe, .variants = ft_cma_on_off,
	 .arg = CLAIM_DISCARD},
	{FT_CASE(claims_in_any_order), .ranks = 1},
	{"cancel_tagged", cancel, .ranks = 1},
	{"cancel_plain", cancel, .ranks = 1, .arg = true},
};

FT_MAIN(cases)
