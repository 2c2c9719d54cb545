/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gives callgrind three functions to count, in steady state. Two processes take
 * turns, so no count depends on timing. bench/check-budget runs this.
 */
#include <stdio.h>
#include <stdlib.h>

#include "bench/link.h"
#include "bench/team.h"

/* Both span many laps of any queue, so that periodic work is included. */
#define WARM_UP_ROUNDS 2048
#define COUNTED_ROUNDS 4096

/* Not static, so that the compiler neither clones nor renames them. */
void counted_inject(struct link *link, uint64_t *word);
void counted_receive(struct link *link, uint64_t *word);
void counted_poll(struct link *link);

static ALWAYS_INLINE void receive(struct link *link, uint64_t *word)
{
	static struct fi_context2 context;

	link_receive(link, word, sizeof(*word), TAG_DATA, &context);
	link_wait(link);
}

NOINLINE void counted_inject(struct link *link, uint64_t *word)
{
	link_inject(link, word, sizeof(*word), TAG_DATA);
}

NOINLINE void counted_receive(struct link *link, uint64_t *word)
{
	receive(link, word);
}

NOINLINE void counted_poll(struct link *link)
{
	link_poll(link);
}

static void send_one(struct link *link, uint64_t round)
{
	if (round < WARM_UP_ROUNDS)
		link_inject(link, &round, sizeof(round), TAG_DATA);
	else
		counted_inject(link, &round);
	link_poll(link);
}

static void receive_one(struct link *link, uint64_t round)
{
	uint64_t word = ~round;

	if (round < WARM_UP_ROUNDS) {
		receive(link, &word);
		link_poll(link);
	} else {
		counted_receive(link, &word);
		counted_poll(link);
	}
	if (word != round)
		team_fail("a message arrived with wrong data");
}

static void rank_main(int rank, void *provider)
{
	struct spec spec = {.test = TEST_LATENCY, .ranks = 2};
	struct link link;

	link_open(&link, provider, &spec, rank);
	link_greet(&link, spec.ranks);
	team_sleep_until_all();
	for (uint64_t round = 0; round < WARM_UP_ROUNDS + COUNTED_ROUNDS;
	     round++) {
		if (!rank)
			send_one(&link, round);
		team_sleep_until_all();
		if (rank)
			receive_one(&link, round);
		team_sleep_until_all();
	}
	link_close(&link);
}

int main(int argc, char **argv)
{
	struct team_job job = {.size = 2,
			       .timeout_s = 60,
			       .main = rank_main,
			       .argument = argc > 1 ? argv[1] : "smr"};

	if (!team_run(&job)) {
		fprintf(stderr, "budget: %s\n", job.error);
		return EXIT_FAILURE;
	}
	printf("%d\n", COUNTED_ROUNDS);
	return EXIT_SUCCESS;
}
