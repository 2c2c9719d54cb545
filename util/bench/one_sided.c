/* SPDX-License-Identifier: BSD-2-Clause */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "bench/player.h"
#include "bench/team.h"

#define WORD sizeof(uint64_t)

/* Rank 1 has nothing to run: it polls in duet_meet() meanwhile. */
static void run_target(void *player, uint64_t rounds)
{
}

static void run_put(void *context, uint64_t rounds)
{
	struct player *player = context;
	struct link *link = &player->link;
	uint64_t *value = (void *) player->out;
	struct iovec source = {value, WORD};
	struct fi_rma_iov target = {.len = WORD, .key = player->key};
	struct fi_msg_rma message = {.msg_iov = &source,
				     .iov_count = 1,
				     .addr = link->peer,
				     .rma_iov = &target,
				     .rma_iov_count = 1,
				     .context = player->sends};
	uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	ssize_t ret;

	while (rounds--) {
		*value = ++player->count;
		while (unlikely(ret = fi_writemsg(link->ep, &message, flags)))
			link_retry(link, "fi_writemsg", ret);
		link->pending++;
		link_wait(link);
	}
}

static void run_fetch_add(void *context, uint64_t rounds)
{
	struct player *player = context;
	struct link *link = &player->link;
	uint64_t *one = (void *) player->out, *old = one + 1;
	ssize_t ret;

	*one = 1;
	while (rounds--) {
		while (unlikely(ret = fi_fetch_atomic(link->ep, one, 1, NULL,
						      old, NULL, link->peer, 0,
						      player->key, FI_UINT64,
						      FI_SUM, player->sends)))
			link_retry(link, "fi_fetch_atomic", ret);
		link->pending++;
		link_wait(link);
		if (unlikely(*old != player->count++))
			team_fail("fetch-add returned a wrong value");
	}
}

static void play_initiator(struct player *player, struct player_window *window,
			   struct reading *readings)
{
	player->duet.run =
		player->spec.test == TEST_PUT ? run_put : run_fetch_add;
	duet_meet(&player->duet);
	player->key = window->key;
	duet_measure(&player->duet, readings);
	window->operations = player->count;
	duet_meet(&player->duet);
}

static void play_target(struct player *player, struct player_window *window)
{
	uint64_t *word = (void *) player->out;
	struct fid_mr *region;

	link_check("fi_mr_reg", fi_mr_reg(player->link.domain, word, WORD,
					  FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
					  1, 0, &region, NULL));
	window->key = fi_mr_key(region);
	player->duet.run = run_target;
	duet_meet(&player->duet);
	duet_measure(&player->duet, NULL);
	duet_meet(&player->duet);
	if (*word != window->operations)
		team_fail("the target holds a wrong value");
	link_check("closing the memory region", fi_close(&region->fid));
}

void one_sided_play(struct player *player, struct player_window *window,
		    struct reading *readings)
{
	player->out = link_buffer_alloc(&player->link, 2 * WORD);
	if (player->link.rank)
		play_target(player, window);
	else
		play_initiator(player, window, readings);
	link_buffer_free(&player->link, player->out, 2 * WORD);
}
