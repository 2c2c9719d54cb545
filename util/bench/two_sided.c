/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdlib.h>

#include "bench/pattern.h"
#include "bench/player.h"
#include "bench/team.h"

/* Different, so that no shift aligns both ends of a copy. */
#define MISALIGN_OUT 1
#define MISALIGN_IN 3

#define GUARD_SIZE 64
#define GUARD_SEED 7
#define WARM_WINDOW 4

/* A receive or message that waits in the provider while the test runs. */
struct bystander {
	struct fi_context2 context;
	uint64_t payload;
};

static ALWAYS_INLINE void ping_send(struct player *player, bool fresh)
{
	if (fresh)
		pattern_stamp(player->out, player->spec.size, player->count);
	link_send(&player->link, player->out, player->spec.size, TAG_DATA,
		  player->sends);
}

static ALWAYS_INLINE void ping_receive(struct player *player, bool fresh)
{
	link_receive(&player->link, player->in, player->spec.size, TAG_DATA,
		     player->receives);
	link_wait(&player->link);
	if (fresh && unlikely(!pattern_has_stamp(player->in, player->spec.size,
						 player->count)))
		team_fail("a message arrived with stale or wrong data");
}

static ALWAYS_INLINE void ping_pong(struct player *player, uint64_t rounds,
				    bool fresh)
{
	if (!player->link.rank || player->spec.both_ways) {
		while (rounds--) {
			player->count += fresh;
			ping_send(player, fresh);
			ping_receive(player, fresh);
		}
		return;
	}
	while (rounds--) {
		player->count += fresh;
		ping_receive(player, fresh);
		ping_send(player, fresh);
	}
	link_wait(&player->link);
}

static void run_untouched(void *player, uint64_t rounds)
{
	ping_pong(player, rounds, false);
}

static void run_fresh(void *player, uint64_t rounds)
{
	ping_pong(player, rounds, true);
}

static void run_stream(void *context, uint64_t rounds)
{
	struct player *player = context;
	struct link *link = &player->link;
	bool sends = !link->rank || player->spec.both_ways;
	bool receives = link->rank || player->spec.both_ways;
	size_t size = player->spec.size, window = player->spec.window;
	char *in = player->in, *out = player->out;

	while (rounds--) {
		for (size_t i = 0; receives && i < window; i++)
			link_receive(link, in, size, TAG_DATA,
				     &player->receives[i]);
		for (size_t i = 0; sends && i < window; i++)
			link_send(link, out, size, TAG_DATA, &player->sends[i]);
		if (receives) {
			link_wait(link);
			link_inject(link, out, 0, TAG_REPLY);
		}
		if (sends) {
			link_receive(link, in, 0, TAG_REPLY,
				     &player->receives[window]);
			link_wait(link);
		}
	}
}

static void bystanders_queue(struct player *player, struct bystander *queued)
{
	struct link *link = &player->link;

	for (uint64_t i = 0; i < player->spec.depth; i++) {
		if (player->spec.test == TEST_DEPTH)
			link_receive(link, &queued[i].payload, sizeof(i),
				     TAG_OTHERS + i, &queued[i].context);
		else
			link_inject(link, &i, sizeof(i), TAG_OTHERS + i);
		team_heartbeat();
	}
	/* No completion of theirs is due before bystanders_match(). */
	link->pending = 0;
}

/* Proves that the queue was there all along, and that none of it was lost. */
static void bystanders_match(struct player *player, struct bystander *queued)
{
	struct link *link = &player->link;

	if (player->spec.test == TEST_DEPTH)
		link->pending += player->spec.depth;
	duet_meet(&player->duet);
	for (uint64_t i = 0; i < player->spec.depth; i++) {
		if (player->spec.test == TEST_DEPTH)
			link_inject(link, &i, sizeof(i), TAG_OTHERS + i);
		else
			link_receive(link, &queued[i].payload, sizeof(i),
				     TAG_OTHERS + i, &queued[i].context);
		link_poll(link);
		team_heartbeat();
	}
	link_wait(link);
	for (uint64_t i = 0; i < player->spec.depth; i++) {
		if (queued[i].payload != i)
			team_fail("a queued message arrived with wrong data");
	}
}

/* An untimed round, which needs no full window. */
static void run_briefly(struct player *player)
{
	size_t window = player->spec.window;

	player->spec.window = MIN(window, WARM_WINDOW);
	if (spec_streams(&player->spec))
		run_stream(player, 1);
	else
		run_untouched(player, 1);
	player->spec.window = window;
	team_heartbeat();
}

static void data_send_new(struct player *player, uint64_t seed)
{
	pattern_fill(player->out, player->spec.size,
		     seed + (uint64_t) player->link.rank);
	run_briefly(player);
}

static void data_check(struct player *player, uint64_t seed)
{
	const struct spec *spec = &player->spec;
	int rank = player->link.rank;

	if (!pattern_check(player->in + spec->size, GUARD_SIZE, GUARD_SEED))
		team_fail("a message was written past its buffer");
	if ((rank || spec->both_ways || !spec_streams(spec)) &&
	    !pattern_check(player->in, spec->size, seed + !rank))
		team_fail("a message arrived with wrong data");
}

static void measure_and_check(struct player *player, struct reading *readings)
{
	bool fresh = player->spec.test == TEST_FRESH;

	player->duet.run = fresh ? run_fresh : run_untouched;
	if (spec_streams(&player->spec))
		player->duet.run = run_stream;
	pattern_fill(player->in + player->spec.size, GUARD_SIZE, GUARD_SEED);
	data_send_new(player, 0);
	duet_measure(&player->duet, readings);
	if (!fresh)
		data_check(player, 0);
	/* Data that never changed cannot show that the last message came. */
	data_send_new(player, 2);
	data_check(player, 2);
}

void two_sided_play(struct player *player, struct reading *readings)
{
	const struct spec *spec = &player->spec;
	size_t room = spec->size + MISALIGN_IN + GUARD_SIZE;
	char *out = link_buffer_alloc(&player->link, room);
	char *in = link_buffer_alloc(&player->link, room);
	struct bystander *queued = NULL;

	player->out = out + (spec->misaligned ? MISALIGN_OUT : 0);
	player->in = in + (spec->misaligned ? MISALIGN_IN : 0);
	if (spec->test == TEST_DEPTH || spec->test == TEST_UNEXPECTED) {
		queued = calloc(spec->depth + 1, sizeof(*queued));
		if (!queued)
			team_fail("out of memory");
		bystanders_queue(player, queued);
	}
	measure_and_check(player, readings);
	if (queued)
		bystanders_match(player, queued);
	duet_meet(&player->duet);
	free(queued);
	link_buffer_free(&player->link, in, room);
	link_buffer_free(&player->link, out, room);
}
