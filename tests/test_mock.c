/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching and completion over a mock transport, with no shared memory. */
#include <criterion/criterion.h>

#include "core/conn_work.h"
#include "core/lifecycle.h"
#include "core/message.h"
#include "core/post.h"
#include "core/send.h"
#include "plugin.h"

#define PEERS 2
#define ANY UINT64_MAX

/* A long message, which ends only when the test says so. */
struct mock_rndv {
	struct smr_rndv base;
	const char *source;
	struct iov_list dest;
	bool started;
	bool discarded;
};

static struct smr_ep_ctx ctx;
static struct smr_addr_table table;
static struct smr_cqueue cq;
static struct smr_transport transport;
static struct smr_conn conns[PEERS];
static uint64_t sent_tags[8];
static size_t sent;
static struct smr_tx_comp open_send;
static unsigned restraints_told;

static int mock_send(struct smr_conn *conn, const struct smr_request *request)
{
	struct smr_tx_comp tx_comp = smr_tx_comp_for(request);

	sent_tags[sent++] = request->tag;
	if (request->flags & FI_DELIVERY_COMPLETE) {
		open_send = tx_comp;
		conn->awaiting++;
	} else {
		smr_tx_comp_write(&ctx, &tx_comp, 0);
	}
	return 0;
}

static void mock_start_recv(struct smr_rndv *base, const struct iov_list *dest,
			    bool prompt)
{
	struct mock_rndv *rndv = owner_of(base, struct mock_rndv, base);

	rndv->dest = *dest;
	rndv->started = true;
}

static void mock_discard(struct smr_rndv *base)
{
	owner_of(base, struct mock_rndv, base)->discarded = true;
	smr_rndv_done(base, 0);
}

static void mock_restrain(struct smr_conn *conn, unsigned restraints)
{
	restraints_told = restraints;
}

static const struct smr_conn_ops conn_ops = {.send = mock_send,
					     .start_recv = mock_start_recv,
					     .discard = mock_discard,
					     .restrain = mock_restrain};

static int mock_open(struct smr_transport *self)
{
	return 0;
}

static int mock_connect(struct smr_transport *self, struct smr_peer *peer)
{
	return peer->conn ? 0 : -FI_EHOSTUNREACH;
}

static void nothing(struct smr_transport *self)
{
}

static const struct smr_transport_ops transport_ops = {.open = mock_open,
						       .rebind = nothing,
						       .connect = mock_connect,
						       .close = nothing,
						       .destroy = nothing};

static void connect_peer(struct smr_conn *conn)
{
	struct smr_name name;
	fi_addr_t addr;

	smr_name_generate(&name);
	cr_assert_eq(smr_addr_table_insert(&table, &name, NULL, &addr), 0);
	*conn = (struct smr_conn){.ops = &conn_ops,
				  .transport = &transport,
				  .peer = smr_map_get(&ctx.map, &name),
				  .source = smr_map_get(&ctx.map, &name)};
	cr_assert_eq(smr_conn_open(conn), 0);
}

static void setup(void)
{
	plugin_setup();
	cr_assert_eq(smr_ep_ctx_init(&ctx, &(struct smr_name){"fi_smr://mock"},
				     0, false),
		     0);
	cr_assert_eq(smr_cqueue_init(&cq), 0);
	smr_addr_table_init(&table);
	transport = (struct smr_transport){.ops = &transport_ops, .ctx = &ctx};
	dlist_init(&transport.work);
	ctx.transports[0] = &transport;
	ctx.tx_cq = ctx.rx_cq = &cq;
	ctx.map.table = &table;
	ctx.config = (struct smr_ep_ctx_config){
		.tx_size = 16, .directed = true, .reports_source = true};
	cr_assert_eq(smr_ep_ctx_open(&ctx), 0);
	for (int i = 0; i < PEERS; i++)
		connect_peer(&conns[i]);
}

static void teardown(void)
{
	smr_ep_ctx_destroy(&ctx);
	smr_addr_table_destroy(&table);
	smr_cqueue_destroy(&cq);
	plugin_teardown();
}

TestSuite(mock, .init = setup, .fini = teardown);

/* The buffer is also the context. */
static void post(struct smr_recv_request request, char *buf, size_t len)
{
	request.op = SMR_OP_TAGGED;
	request.flags |= FI_COMPLETION;
	request.context = buf;
	iov_list_single(&request.buffer, buf, len);
	cr_assert_eq(smr_recv_post(&ctx, &request), 0);
}

static void post_any(uint64_t flags, char *buf, size_t len)
{
	post((struct smr_recv_request){.flags = flags,
				       .addr = FI_ADDR_UNSPEC,
				       .ignore = ANY},
	     buf, len);
}

static void arrive(int peer, uint64_t tag, const char *text)
{
	struct smr_arrival arrival = {.op = SMR_OP_TAGGED,
				      .tag = tag,
				      .len = strlen(text),
				      .payload = text};

	cr_assert_eq(smr_message_arrive(&conns[peer], &arrival), 0);
}

static void announce(struct mock_rndv *rndv, const char *text)
{
	struct smr_arrival arrival = {
		.op = SMR_OP_TAGGED, .len = strlen(text), .rndv = &rndv->base};

	*rndv = (struct mock_rndv){.base.conn = &conns[0], .source = text};
	cr_assert_eq(smr_message_arrive(&conns[0], &arrival), 0);
}

static void finish(struct mock_rndv *rndv)
{
	cr_assert(rndv->started);
	iov_scatter(&rndv->dest, 0, rndv->source, rndv->dest.len, copy_cached);
	smr_rndv_done(&rndv->base, 0);
}

static union smr_completion completed(void *context, int err)
{
	union smr_completion done;

	cr_assert_not(smr_cqueue_empty(&cq));
	done = *smr_cqueue_first(&cq);
	cq.head++;
	cr_assert_eq(done.entry.op_context, context);
	cr_assert_eq(done.error, err);
	return done;
}

Test(mock, a_message_takes_the_oldest_receive_that_accepts_it)
{
	char other[8] = "", tagged[8] = "", any[8] = "";

	post((struct smr_recv_request){.addr = 1, .ignore = ANY}, other, 7);
	post((struct smr_recv_request){.addr = 0, .tag = 5}, tagged, 7);
	post_any(0, any, 7);
	arrive(0, 6, "six");
	arrive(0, 5, "five");
	arrive(1, 5, "theirs");
	cr_expect_eq(completed(any, 0).entry.tag, 6);
	cr_expect_eq(completed(tagged, 0).entry.len, 4);
	cr_expect_eq(completed(other, 0).source, 1);
	cr_expect_str_eq(any, "six");
	cr_expect_str_eq(tagged, "five");
	cr_expect_str_eq(other, "theirs");
}

Test(mock, unexpected_messages_keep_their_order_and_truncate)
{
	char first[8] = "", second[8] = "";

	arrive(0, 1, "one");
	arrive(1, 1, "longer");
	cr_assert(smr_cqueue_empty(&cq));
	post_any(0, first, 7);
	post_any(0, second, 4);
	completed(first, 0);
	cr_expect_eq(completed(second, FI_ETRUNC).overflow, 2);
	cr_expect_str_eq(first, "one");
	cr_expect_str_eq(second, "long");
}

Test(mock, a_rendezvous_completes_when_its_transport_says_so)
{
	struct mock_rndv rndv;
	char buf[8] = "";

	announce(&rndv, "payload");
	cr_assert_not(rndv.started);
	post_any(0, buf, 7);
	cr_assert(smr_cqueue_empty(&cq));
	cr_assert(smr_messages_are_filling(&ctx, buf));
	finish(&rndv);
	completed(buf, 0);
	cr_expect_str_eq(buf, "payload");
}

Test(mock, an_unmatched_payload_is_fetched_so_that_its_sender_completes)
{
	struct mock_rndv rndv;
	char buf[8] = "";

	announce(&rndv, "payload");
	while (!smr_conn_progress(&conns[0]))
		;
	finish(&rndv);
	post_any(0, buf, 7);
	completed(buf, 0);
	cr_expect_str_eq(buf, "payload");
}

Test(mock, a_claimed_message_is_kept_from_other_receives)
{
	char claimed[8] = "", other[8] = "";

	arrive(0, 1, "mine");
	post_any(FI_PEEK | FI_CLAIM, claimed, 0);
	cr_expect_eq(completed(claimed, 0).entry.len, 4);
	post_any(FI_PEEK, other, 0);
	completed(other, FI_ENOMSG);
	post_any(FI_CLAIM, claimed, 7);
	completed(claimed, 0);
	cr_expect_str_eq(claimed, "mine");
}

Test(mock, a_discard_ends_the_rendezvous_without_a_transfer)
{
	struct mock_rndv rndv;
	char context;

	announce(&rndv, "payload");
	post_any(FI_PEEK | FI_DISCARD, &context, 0);
	completed(&context, 0);
	cr_expect(rndv.discarded && !rndv.started);
	cr_expect_eq(ctx.srx->allowance.held, 0);
}

Test(mock, a_multi_receive_buffer_is_released_after_its_last_transfer)
{
	struct mock_rndv rndv;
	char buf[9] = "";

	ctx.srx->min_multi_recv = 1;
	post_any(FI_MULTI_RECV, buf, 8);
	announce(&rndv, "long");
	arrive(1, 0, "tiny");
	cr_expect_not(completed(buf, 0).entry.flags & FI_MULTI_RECV);
	finish(&rndv);
	cr_expect(completed(buf, 0).entry.flags & FI_MULTI_RECV);
	cr_expect_str_eq(buf, "longtiny");
}

Test(mock, a_death_fails_only_what_needed_that_peer)
{
	char matched[8], directed[8], any[8] = "";
	struct mock_rndv rndv;

	post_any(0, matched, 7);
	announce(&rndv, "payload");
	post((struct smr_recv_request){.addr = 0}, directed, 7);
	post_any(0, any, 7);
	smr_rndv_done(&rndv.base, SMR_EGONE);
	smr_conn_note_death(&conns[0]);
	completed(matched, SMR_EGONE);
	completed(directed, SMR_EGONE);
	arrive(1, 0, "alive");
	completed(any, 0);
}

Test(mock, a_flood_restrains_its_sender_until_it_is_received)
{
	size_t held = 0;
	char buf[8];

	ctx.srx->allowance.limit = 1 << 20;
	for (; !(restraints_told & SMR_RESTRAIN_THROTTLED); held++)
		arrive(0, 0, "flood");
	cr_expect_leq(ctx.srx->allowance.held, 1 << 20);
	for (; held; held--) {
		post_any(0, buf, 7);
		completed(buf, 0);
	}
	cr_expect_eq(restraints_told, 0);
}

static void send_tag(uint64_t tag, uint64_t flags)
{
	struct smr_request request;

	smr_request_init(&request, SMR_OP_TAGGED, FI_SEND | FI_TAGGED,
			 FI_COMPLETION | flags);
	request.addr = request.len = 0;
	request.tag = tag;
	request.context = &sent_tags[tag];
	cr_assert_eq(smr_send(&ctx, &request), 0);
}

Test(mock, a_fenced_send_and_its_successors_wait_for_open_ones)
{
	send_tag(0, FI_DELIVERY_COMPLETE);
	send_tag(1, FI_FENCE);
	send_tag(2, 0);
	cr_assert_not(smr_conn_progress(&conns[0]));
	cr_assert_eq(sent, 1);

	conns[0].awaiting--;
	smr_tx_comp_write(&ctx, &open_send, 0);
	cr_assert(smr_conn_progress(&conns[0]));
	for (uint64_t tag = 0; tag < 3; tag++) {
		cr_expect_eq(sent_tags[tag], tag);
		completed(&sent_tags[tag], 0);
	}
}
