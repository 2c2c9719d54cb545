/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All ranks run the same number of rounds between two barriers. Such a slice
 * lasts from the first start to the last end, so a starved rank shows.
 */
#include "bench/scaling.h"

#include <sched.h>
#include <stdlib.h>

#include "bench/pattern.h"
#include "bench/stats.h"
#include "bench/team.h"
#include "bench/traffic.h"

#define SLICES 5
#define GUARD_SIZE 64
#define GUARD_SEED 7

/* The other end of a flow. */
struct partner {
	struct partner *next;
	int rank;
	fi_addr_t address;
	char *in;				      /* only of a source */
	struct fi_context2 contexts[SPEC_WINDOW + 1]; /* the last: the reply */
};

struct member {
	struct link *link;
	const struct spec *spec;
	struct scaling_board *board;
	size_t window;
	char *out;
	struct partner *sources;
	struct partner *destinations;
};

static void partner_add(struct partner **list, int rank, fi_addr_t address)
{
	struct partner *partner = malloc(sizeof(*partner));

	if (!partner)
		team_fail("out of memory");
	*partner = (struct partner){
		.next = *list, .rank = rank, .address = address};
	*list = partner;
}

static void partners_free(struct partner *list)
{
	while (list) {
		struct partner *next = list->next;

		free(list);
		list = next;
	}
}

/* Each list starts with the next rank, so that not all send to one at first. */
static void partners_find(struct member *member)
{
	const struct spec *spec = member->spec;
	int self = member->link->rank;

	for (int step = spec->ranks - 1; step; step--) {
		int rank = (self + step) % spec->ranks;
		bool is_source = traffic_flows(spec, rank, self);
		bool is_destination = traffic_flows(spec, self, rank);
		fi_addr_t address;

		if (!is_source && !is_destination)
			continue;
		address = link_address(member->link, rank);
		if (is_source)
			partner_add(&member->sources, rank, address);
		if (is_destination)
			partner_add(&member->destinations, rank, address);
	}
}

static void await_completions(struct link *link)
{
	while (link->pending) {
		size_t before = link->pending;

		link_poll(link);
		if (link->crowded && link->pending == before)
			sched_yield();
	}
}

static void exchange_replies(struct member *member)
{
	struct link *link = member->link;

	for (struct partner *from = member->sources; from; from = from->next) {
		link->peer = from->address;
		link_inject(link, member->out, 0, TAG_REPLY);
	}
	for (struct partner *to = member->destinations; to; to = to->next) {
		link->peer = to->address;
		link_receive(link, member->out, 0, TAG_REPLY,
			     &to->contexts[SPEC_WINDOW]);
	}
	await_completions(link);
}

static void run_round(struct member *member)
{
	size_t size = member->spec->size, window = member->window;
	struct link *link = member->link;

	for (size_t i = 0; i < window; i++) {
		for (struct partner *from = member->sources; from;
		     from = from->next) {
			link->peer = from->address;
			link_receive(link, from->in, size, TAG_DATA,
				     &from->contexts[i]);
		}
	}
	for (struct partner *to = member->destinations; to; to = to->next) {
		link->peer = to->address;
		for (size_t i = 0; i < window; i++)
			link_send(link, member->out, size, TAG_DATA,
				  &to->contexts[i]);
	}
	await_completions(link);
	if (traffic_has_replies(member->spec))
		exchange_replies(member);
}

/* Gives every rank the same duration, so that all decide alike what follows. */
static uint64_t run_slice(struct member *member, uint64_t rounds)
{
	struct scaling_board *board = member->board;
	uint64_t start, end = 0;

	team_poll_until_all(link_progress, member->link);
	start = stats_now_ns();
	while (rounds--)
		run_round(member);
	board->slices[member->link->rank].end_ns = stats_now_ns();
	board->slices[member->link->rank].start_ns = start;
	team_poll_until_all(link_progress, member->link);
	for (int rank = 0; rank < member->spec->ranks; rank++) {
		start = MIN(start, board->slices[rank].start_ns);
		end = MAX(end, board->slices[rank].end_ns);
	}
	return MAX(end - start, 1);
}

/* Warms up for a quarter of the time. Gives the median duration of a round. */
static double time_rounds(struct member *member)
{
	uint64_t time_ns = (uint64_t) member->spec->time_ms * 1000000;
	uint64_t rounds = 1, spent = 0;
	double round_ns[SLICES];
	size_t count = 0;

	while (spent < time_ns / 4) {
		uint64_t took = run_slice(member, rounds);

		spent += took;
		rounds = MIN(MAX(rounds * (time_ns / SLICES) / took, 1),
			     8 * rounds);
	}
	for (spent = 0; count < SLICES && spent < time_ns; count++) {
		uint64_t took = run_slice(member, rounds);

		spent += took;
		round_ns[count] = (double) took / (double) rounds;
	}
	return stats_median(round_ns, count);
}

/* The data of each rank differs, so a message from the wrong one shows. */
static void data_send_new(struct member *member, uint64_t seed)
{
	pattern_fill(member->out, member->spec->size,
		     seed + (uint64_t) member->link->rank);
	run_slice(member, 1);
}

static void data_check(struct member *member, uint64_t seed)
{
	size_t size = member->spec->size;

	for (struct partner *from = member->sources; from; from = from->next) {
		if (!pattern_check(from->in + size, GUARD_SIZE, GUARD_SEED))
			team_fail("a message was written past its buffer");
		if (!pattern_check(from->in, size,
				   seed + (uint64_t) from->rank))
			team_fail("wrong data in a message from rank %d to %d",
				  from->rank, member->link->rank);
	}
}

static double measure_and_check(struct member *member)
{
	const struct spec *spec = member->spec;
	double amount = (double) (traffic_flow_count(spec) * member->window);
	double round_ns;

	if (spec_unit(spec) == UNIT_BYTES_PER_S)
		amount *= (double) spec->size;
	data_send_new(member, 0);
	round_ns = time_rounds(member);
	data_check(member, 0);
	/* Data that never changed cannot show that the last message came. */
	data_send_new(member, SPEC_MAX_RANKS + 1);
	data_check(member, SPEC_MAX_RANKS + 1);
	return amount * 1e9 / round_ns;
}

double scaling_play(struct link *link, const struct spec *spec,
		    struct scaling_board *board)
{
	size_t room = spec->size + GUARD_SIZE;
	struct member member = {.link = link,
				.spec = spec,
				.board = board,
				.window = traffic_window(spec),
				.out = link_buffer_alloc(link, room)};
	double value;

	link->crowded = spec->spread == SPREAD_UNPINNED;
	team_sleep_until_all();
	partners_find(&member);
	for (struct partner *from = member.sources; from; from = from->next) {
		from->in = link_buffer_alloc(link, room);
		pattern_fill(from->in + spec->size, GUARD_SIZE, GUARD_SEED);
	}
	value = measure_and_check(&member);
	for (struct partner *from = member.sources; from; from = from->next)
		link_buffer_free(link, from->in, room);
	link_buffer_free(link, member.out, room);
	partners_free(member.sources);
	partners_free(member.destinations);
	return value;
}
