/* SPDX-License-Identifier: BSD-2-Clause */
/* Orders of events between whole endpoints, played from one thread. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "fault.h"
#include "plugin.h"
#include "rig.h"
#include "shm/buf_ref.h"
#include "shm/conn_mgr.h"
#include "shm/op.h"
#include "shm/poll.h"
#include "shm/send.h"
#include "shm/setup/cma.h"

#define KEY 7

/* Well over what one tick looks at closely. */
#define CROWD 100

static struct rig owner, sender;

static void setup(void)
{
	plugin_setup();
	rig_open(&owner);
	rig_open(&sender);
}

static void teardown(void)
{
	rig_close(&sender);
	rig_close(&owner);
	plugin_teardown();
}

TestSuite(interleave, .init = setup, .fini = teardown);

static void send_number(struct rig *from, fi_addr_t to, uint64_t number)
{
	cr_assert_eq(fi_inject(from->ep, &number, sizeof(number), to), 0);
}

/* It must have been published and rung for already. */
static uint64_t receive_number(struct rig *rig)
{
	struct fi_cq_err_entry done;
	uint64_t number = UINT64_MAX;

	cr_assert_eq(fi_recv(rig->ep, &number, sizeof(number), NULL,
			     FI_ADDR_UNSPEC, NULL),
		     0);
	cr_assert(rig_poll(rig, &done));
	cr_assert_eq(done.err, 0);
	return number;
}

static struct fid_mr *expose(struct rig *rig, void *memory, size_t len)
{
	struct fid_mr *mr;

	cr_assert_eq(fi_mr_reg(rig->domain, memory, len,
			       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			       NULL),
		     0);
	return mr;
}

static bool is_woken(const struct rig *rig)
{
	struct pollfd wake_fd = {rig->shm->ep.wake_fd, POLLIN, 0};

	return poll(&wake_fd, 1, 0) == 1;
}

static void fall_asleep(struct rig *rig)
{
	while (!smr_ep_ctx_trywait(rig->ctx))
		;
}

static bool is_polled(const struct smr_shm_conn *conn)
{
	return smr_rx_flags_load(conn->link.out.channel) & SMR_RX_FLAG_POLLED;
}

/* As if the sender had stopped, or had not yet seen its rx flags clear. */
static void publish_unrung(struct smr_shm_conn *conn, uint64_t number)
{
	cr_assert_not_null(smr_producer_reserve(&conn->tx.ring, 1));
	smr_send_fast(conn, (struct smr_fast_message){.op = SMR_OP_MSG,
						      .buf = &number,
						      .len = sizeof(number)});
}

Test(interleave, a_polled_sender_rings_again_once_the_owner_sleeps)
{
	struct rig_route route = rig_connect(&sender, &owner);

	send_number(&sender, route.addr, 1);
	cr_assert_eq(receive_number(&owner), 1);
	cr_assert(is_polled(route.conn));
	fall_asleep(&owner);
	cr_assert_not(is_polled(route.conn));
	cr_assert_not(is_woken(&owner));
	send_number(&sender, route.addr, 2);
	cr_assert(is_woken(&owner));
	cr_assert_eq(receive_number(&owner), 2);
}

Test(interleave, the_last_look_before_sleep_finds_what_came_unrung)
{
	struct rig_route route = rig_connect(&sender, &owner);

	send_number(&sender, route.addr, 1);
	cr_assert_eq(receive_number(&owner), 1);
	publish_unrung(route.conn, 2);
	cr_assert_not(smr_ep_ctx_trywait(owner.ctx));
	cr_assert_eq(receive_number(&owner), 2);
}

Test(interleave, the_tick_finds_what_a_stopped_sender_did_not_ring_for)
{
	struct rig_route route = rig_connect(&sender, &owner);

	rig_progress(&owner);
	publish_unrung(route.conn, 1);
	rig_tick(&owner);
	cr_assert_eq(receive_number(&owner), 1);
}

Test(interleave, a_demoted_sender_is_polled_for_one_more_period)
{
	struct rig others[SMR_HOT_USUAL / 2];
	struct rig_route route;

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		rig_open(&others[i]);
		send_number(&others[i], rig_connect(&others[i], &owner).addr,
			    i);
		cr_assert_eq(receive_number(&owner), i);
	}
	route = rig_connect(&sender, &owner);
	send_number(&sender, route.addr, 100);
	cr_assert_eq(receive_number(&owner), 100);
	while (is_polled(route.conn))
		rig_progress(&owner);
	publish_unrung(route.conn, 101);
	cr_assert_eq(receive_number(&owner), 101);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		rig_close(&others[i]);
}

/* The later one gets the lower channel, whose bell is answered first. */
Test(interleave, closed_incarnations_of_a_name_are_heard_in_order)
{
	struct rig earlier;
	fi_addr_t addr;

	rig_open(&earlier);
	rig_connect(&earlier, &owner);
	addr = rig_connect(&sender, &owner).addr;
	rig_close(&earlier);
	rig_progress(&owner);
	for (uint64_t turn = 0; turn < 2; turn++) {
		send_number(&sender, addr, turn);
		rig_stop(&sender);
		rig_start(&sender);
		addr = turn ? addr : rig_connect(&sender, &owner).addr;
	}
	cr_assert_eq(receive_number(&owner), 0);
	cr_assert_eq(receive_number(&owner), 1);
}

Test(interleave, a_target_that_sleeps_on_a_full_queue_is_woken_to_reply)
{
	struct rig_route back = rig_connect(&owner, &sender);
	struct rig_route route = rig_connect(&sender, &owner);
	char source[100] = "fetched", result[sizeof(source)];
	struct fi_cq_err_entry done;
	struct fid_mr *mr = expose(&owner, source, sizeof(source));

	while (!fi_inject(owner.ep, NULL, 0, back.addr))
		;
	cr_assert_eq(fi_read(sender.ep, result, sizeof(result), NULL,
			     route.addr, 0, KEY, NULL),
		     0);
	fall_asleep(&owner);
	cr_assert_not(dlist_empty(&back.conn->tx.sar_txs));
	rig_progress(&sender);
	cr_assert(is_woken(&owner));
	while (!rig_poll(&sender, &done))
		rig_progress(&owner);
	cr_assert_eq(done.err, 0);
	cr_assert_str_eq(result, source);
	cr_assert_eq(fi_close(&mr->fid), 0);
}

/* A receive's FI_EADDRNOTAVAIL is followed by a second entry: the name. */
Test(interleave, no_error_code_from_a_peer_upsets_the_completion_queue)
{
	struct rig_route route = rig_connect(&sender, &owner);
	struct rig_route back = rig_connect(&owner, &sender);
	struct fi_msg msg = {.addr = route.addr};
	struct fi_cq_err_entry done;

	for (uint16_t code = 1; code < 2 * FI_ERRNO_OFFSET; code++) {
		cr_assert_eq(fi_sendmsg(sender.ep, &msg, FI_MATCH_COMPLETE), 0);
		smr_shm_respond(back.conn, smr_resp_for(0, code, 0));
		cr_assert(rig_poll(&sender, &done));
		cr_assert_eq(done.err, code);
		cr_assert_not(rig_poll(&sender, &done), "after code %u", code);
		rig_progress(&owner);
	}
}

static struct smr_tuner *tuner_used(struct rig_route route, bool far)
{
	static char payload[100000];

	route.conn->tx.has_guessed_distance = true;
	route.conn->distance.far = far;
	cr_assert_eq(fi_send(sender.ep, payload, sizeof(payload), NULL,
			     route.addr, NULL),
		     0);
	return owner_of(route.conn->tx.ops.prev, struct smr_op, entry)->tuner;
}

/* One tuner would start over at each change between a near and a far peer. */
Test(interleave, only_like_peers_of_a_crowd_share_a_tuner)
{
	static struct rig peers[SMR_TIER_COMPACT + 3];
	struct rig_route routes[ARRAY_SIZE(peers)];
	struct rig_route *last = routes + SMR_TIER_COMPACT;
	struct smr_tuner *near;

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		rig_open(&peers[i]);
		routes[i] = rig_connect(&sender, &peers[i]);
	}
	near = tuner_used(last[0], false);
	cr_assert_not_null(near);
	cr_expect_eq(tuner_used(last[1], false), near);
	cr_expect_neq(tuner_used(last[2], true), near);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		rig_close(&peers[i]);
}

/* One end frees each buffer that comes, so neither may wait for one. */
Test(interleave, an_exchange_outlasts_the_end_of_its_swap_buffers)
{
	static char out[2][1 << 20], in[2][1 << 20];
	struct rig *rigs[] = {&sender, &owner};
	struct rig_route routes[] = {rig_connect(&sender, &owner),
				     rig_connect(&owner, &sender)};
	struct fi_cq_err_entry done;

	smr_settings.disable_cma = true;
	for (int round = 1; round <= 3; round++) {
		for (int i = 0; i < 2; i++) {
			memset(out[i], 2 * round + i, sizeof(out[i]));
			cr_assert_eq(fi_recv(rigs[i]->ep, in[i], sizeof(in[i]),
					     NULL, FI_ADDR_UNSPEC, NULL),
				     0);
			cr_assert_eq(fi_send(rigs[i]->ep, out[i],
					     sizeof(out[i]), NULL,
					     routes[i].addr, NULL),
				     0);
		}
		if (round == 3) {
			cr_assert(routes[0].conn->swap.peer_swaps);
			smr_swap_end(routes[0].conn);
		}
		for (int ended = 0; ended < 4;)
			ended += rig_poll(&sender, &done) +
				 rig_poll(&owner, &done);
		cr_assert(!memcmp(in[0], out[1], sizeof(in[0])) &&
			  !memcmp(in[1], out[0], sizeof(in[1])));
	}
}

Test(interleave, a_failed_chunk_only_rests_the_sharing_of_copies)
{
	static char payload[1 << 20], into[sizeof(payload)];
	struct rig_route route = rig_connect(&sender, &owner);
	struct smr_shm_conn *back = rig_connect(&owner, &sender).conn;
	struct fi_cq_err_entry done;
	unsigned rested = 0;

	smr_settings.method = SMR_FORCE_CMA_SPLIT;
	if (!smr_cma_works(&back->link))
		cr_skip_test("CMA is refused here");
	route.conn->link.cma = SMR_CMA_REFUSED;
	do {
		cr_assert_eq(fi_recv(owner.ep, into, sizeof(into), NULL,
				     FI_ADDR_UNSPEC, NULL),
			     0);
		cr_assert_eq(fi_send(sender.ep, payload, sizeof(payload), NULL,
				     route.addr, NULL),
			     0);
		while (!rig_poll(&sender, &done))
			rig_poll(&owner, &done);
		route.conn->link.cma = SMR_CMA_WORKS;
	} while (back->rx.unshared_left && ++rested < 1000);
	cr_expect(rested > 1 && rested < 1000, "rested for %u", rested);
}

static void *close_region(void *mr)
{
	RIG_CHECK(!fi_close(mr));
	return NULL;
}

/* An access takes that lock to ask for the bulk pool, or for a segment. */
Test(interleave, a_close_leaves_the_service_lock_to_the_access_it_awaits)
{
	uint64_t word;
	struct fid_mr *mr = expose(&owner, &word, sizeof(word));
	struct smr_key_ref ref;
	pthread_t closer;

	cr_assert(smr_keys_find(owner.ctx->keys, KEY, &ref));
	smr_pin(&owner.ctx->pin);
	cr_assert_eq(pthread_create(&closer, NULL, close_region, mr), 0);
	for (int turns = 0; turns < 100; turns += !smr_key_holds(&ref)) {
		usleep(100);
		smr_service_lock();
		smr_service_unlock();
	}
	cr_assert_eq(pthread_tryjoin_np(closer, NULL), EBUSY);
	smr_unpin(&owner.ctx->pin);
	cr_assert_eq(pthread_join(closer, NULL), 0);
}

Test(interleave, a_past_shortage_of_memory_does_not_hide_a_close)
{
	struct rig_route route = rig_connect(&sender, &owner);
	struct rig_route back = rig_connect(&owner, &sender);
	struct fi_msg msg = {.addr = back.addr};
	struct fi_cq_err_entry done;

	/* The first completion opens the fast way for the second. */
	send_number(&sender, route.addr, 0);
	cr_assert_eq(receive_number(&owner), 0);
	cr_assert_eq(fi_sendmsg(owner.ep, &msg, FI_MATCH_COMPLETE), 0);
	send_number(&sender, route.addr, 1);
	fault_fail_allocations(0, SIZE_MAX);
	rig_progress(&owner);
	fault_fail_allocations(0, 0);
	cr_assert(back.conn->rx.short_of_memory);
	cr_assert_eq(receive_number(&owner), 1);
	rig_stop(&sender);
	rig_start(&sender);
	cr_assert(rig_poll(&owner, &done));
	cr_assert_eq(done.err, SMR_EGONE);
}

/* Siblings of the sender, which have the owner's channels in their order. */
static void gather_crowd(struct rig *crowd)
{
	for (size_t i = 0; i < CROWD; i++) {
		crowd[i] = sender;
		smr_name_generate(&crowd[i].name);
		rig_start(&crowd[i]);
		rig_connect(&crowd[i], &owner);
	}
	smr_conn_mgr_accept(owner.shm);
}

static void dismiss_crowd(struct rig *crowd)
{
	for (size_t i = 0; i < CROWD; i++)
		rig_stop(&crowd[i]);
}

/* As if each had closed before it had our answer, and so could not ring. */
Test(interleave, one_tick_releases_any_number_that_closed_unrung)
{
	struct rig crowd[CROWD];

	gather_crowd(crowd);
	for (size_t i = 0; i < CROWD; i++)
		smr_rx_flags_store(owner.shm->by_channel[i]->link.out.channel,
				   SMR_RX_FLAG_CLOSED);
	rig_tick(&owner);
	cr_assert(dlist_empty(&owner.ctx->conns));
	dismiss_crowd(crowd);
}

Test(interleave, a_hub_asks_only_its_first_peers_for_their_bulk_pools)
{
	struct smr_shm_conn *early, *late;
	struct rig crowd[CROWD];

	gather_crowd(crowd);
	early = owner.shm->by_channel[SMR_TIER_COMPACT - 1];
	late = owner.shm->by_channel[SMR_TIER_COMPACT];
	while (!early->tx.pool.bulk) {
		smr_buf_ref_count_demand(late, smr_settings.deep_pool_after);
		smr_buf_ref_count_demand(early, smr_settings.deep_pool_after);
	}
	cr_assert_null(
		smr_region_bulk(&crowd[SMR_TIER_COMPACT].shm->ep.region));
	dismiss_crowd(crowd);
}

/* Each of the crowd sends that many before the owner looks. */
static void crowd_sends(struct rig *crowd, fi_addr_t to, int burst)
{
	for (size_t i = 0; i < CROWD; i++) {
		for (int sent = 0; sent < burst; sent++)
			send_number(&crowd[i], to, 1);
	}
	for (int i = 0; i < CROWD * burst; i++)
		cr_assert_eq(receive_number(&owner), 1);
}

Test(interleave, many_senders_are_polled_only_while_they_send_in_bursts)
{
	struct rig crowd[CROWD];
	fi_addr_t to;

	gather_crowd(crowd);
	to = rig_insert(&sender, &owner.name);
	crowd_sends(crowd, to, 1);
	cr_assert_leq(owner.shm->hot_count, SMR_HOT_USUAL);
	/* A tick may read some bursts before their bells are answered. */
	crowd_sends(crowd, to, 4);
	cr_assert_gt(owner.shm->hot_count, SMR_HOT_USUAL);
	for (int i = 0; i < 2048; i++)
		rig_progress(&owner);
	cr_assert_leq(owner.shm->hot_count, SMR_HOT_USUAL);
	crowd_sends(crowd, to, 1);
	dismiss_crowd(crowd);
}

Test(interleave, a_close_that_rang_before_its_link_was_known_is_noticed)
{
	rig_connect(&sender, &owner);
	rig_stop(&sender);
	rig_start(&sender);
	smr_bell_take(&owner.shm->header->bells[0]);
	smr_shm_ep_take_tick(&owner.shm->ep);
	rig_progress(&owner);
	rig_progress(&owner);
	cr_assert(dlist_empty(&owner.ctx->conns));
}

Test(interleave, a_send_is_not_taken_for_notices_of_an_earlier_round)
{
	static char memory[2 * SMR_INJECT_MAX], source[sizeof(memory)];
	struct fid_mr *mr = expose(&owner, memory, sizeof(memory));
	struct rig_route route = rig_connect(&sender, &owner);
	struct smr_shm_conn *conn = route.conn;

	sender.ctx->config.order = FI_ORDER_WAS;
	conn->link.cma = SMR_CMA_WORKS;
	send_number(&sender, route.addr, 1);
	/* As notifications would have left them, 2^32 positions ago. */
	conn->tx.notify_from = conn->tx.ring.pos - 1;
	conn->tx.notify_to = conn->tx.ring.pos;
	while (fi_write(sender.ep, source, sizeof(source), NULL, route.addr, 0,
			KEY, NULL) == -FI_EAGAIN)
		;
	cr_assert_eq(sender.ctx->usage.accesses, 1);
	cr_assert_eq(sender.shm->usage.direct, 0);
	cr_assert_eq(fi_close(&mr->fid), 0);
}
