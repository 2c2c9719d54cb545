/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/duet.h"

#include "bench/stats.h"
#include "util/compiler.h"

#define FLOOR_BATCHES 5
#define SLICES 8
#define LONG_MESSAGE (1 << 20)
#define P99_MIN_ROUNDS 200
#define P99_MAX_ROUNDS 65536

const char *const placement_names[PLACEMENT_COUNT] = {"near", "far"};

struct slice {
	double value;
	double floor_ns;
	uint64_t duration_ns;
};

void duet_meet(struct duet *duet)
{
	struct duet_word *arrived = duet->shared->arrived;
	uint64_t meeting = ++duet->meetings;

	/* Pairs with the other rank's acquire below, and publishes rounds. */
	atomic_store_explicit(&arrived[duet->rank].value, meeting,
			      memory_order_release);
	while (atomic_load_explicit(&arrived[!duet->rank].value,
				    memory_order_acquire) < meeting)
		duet->progress(duet->context);
}

/* One lap of the ring. Each release pairs with the other rank's acquire. */
static void floor_lap(struct duet *duet)
{
	struct duet_word *out = duet->shared->ring[duet->rank];
	struct duet_word *in = duet->shared->ring[!duet->rank];
	uint64_t lap = ++duet->bounces;
	bool leads = !duet->rank;

	for (size_t i = 0; i < DUET_RING_SLOTS; i++) {
		if (leads)
			atomic_store_explicit(&out[i].value, lap,
					      memory_order_release);
		while (atomic_load_explicit(&in[i].value,
					    memory_order_acquire) != lap)
			;
		if (!leads)
			atomic_store_explicit(&out[i].value, lap,
					      memory_order_release);
	}
}

static double floor_sample(struct duet *duet)
{
	double one_way_ns[FLOOR_BATCHES];

	for (size_t i = 0; i < FLOOR_BATCHES; i++) {
		uint64_t start = stats_now_ns();

		floor_lap(duet);
		one_way_ns[i] = (double) (stats_now_ns() - start) /
				(2 * DUET_RING_SLOTS);
	}
	return stats_median(one_way_ns, FLOOR_BATCHES);
}

/* Rank 1 runs whatever rank 0 announces, until that is no rounds. */
static void follow(struct duet *duet)
{
	for (;;) {
		uint64_t rounds;

		duet_meet(duet);
		/* Ordered by duet_meet(). */
		rounds = atomic_load_explicit(&duet->shared->rounds.value,
					      memory_order_relaxed);
		floor_sample(duet);
		if (!rounds)
			return;
		duet->run(duet->context, rounds);
	}
}

static double announce(struct duet *duet, uint64_t rounds)
{
	if (duet->heartbeat)
		duet->heartbeat();
	/* Ordered by duet_meet(). */
	atomic_store_explicit(&duet->shared->rounds.value, rounds,
			      memory_order_relaxed);
	duet_meet(duet);
	return floor_sample(duet);
}

static double run_for_p99(struct duet *duet, uint64_t rounds)
{
	static double round_ns[P99_MAX_ROUNDS];
	uint64_t before = stats_now_ns();

	for (uint64_t i = 0; i < rounds; i++) {
		uint64_t after;

		duet->run(duet->context, 1);
		after = stats_now_ns();
		round_ns[i] = (double) (after - before);
		before = after;
	}
	return stats_quantile(round_ns, rounds, 0.99);
}

static struct slice lead_slice(struct duet *duet, uint64_t rounds, bool p99)
{
	struct slice slice = {.floor_ns = announce(duet, rounds)};
	uint64_t start = stats_now_ns();
	double round_ns = 0;

	if (p99)
		round_ns = run_for_p99(duet, rounds);
	else
		duet->run(duet->context, rounds);
	slice.duration_ns = MAX(stats_now_ns() - start, 1);
	if (!p99)
		round_ns = (double) slice.duration_ns / (double) rounds;
	slice.value = spec_value(duet->spec, round_ns);
	return slice;
}

/* Runs for a quarter of the time, and finds how many rounds fill a slice. */
static uint64_t warm_up(struct duet *duet, struct slice last, uint64_t time_ns)
{
	uint64_t rounds = 1, spent = last.duration_ns;

	for (;;) {
		uint64_t fit = rounds * (time_ns / SLICES) / last.duration_ns;

		if (spent >= time_ns / 4)
			return MAX(fit, 1);
		rounds = MIN(MAX(fit, 1), 8 * rounds);
		last = lead_slice(duet, rounds, false);
		spent += last.duration_ns;
	}
}

/* Returns the count. One more slice holds the closing floor. */
static size_t lead(struct duet *duet, struct slice slices[SLICES + 1])
{
	uint64_t time_ns = (uint64_t) duet->spec->time_ms * 1000000;
	bool p99 = duet->spec->p99;
	size_t count = 1;

	/* A round of long messages that outlasts the time is the measurement.
	 */
	slices[0] = lead_slice(duet, 1, false);
	if (p99 || slices[0].duration_ns < time_ns ||
	    duet->spec->size < LONG_MESSAGE) {
		uint64_t rounds = warm_up(duet, slices[0], time_ns), spent = 0;

		if (p99)
			rounds = MIN(MAX(rounds, P99_MIN_ROUNDS),
				     P99_MAX_ROUNDS);
		for (count = 0; count < SLICES && spent < time_ns; count++) {
			slices[count] = lead_slice(duet, rounds, p99);
			spent += slices[count].duration_ns;
		}
	}
	slices[count].floor_ns = announce(duet, 0);
	return count;
}

static struct reading summarize(const struct slice *slices, size_t count,
				double far_ns, bool far)
{
	double values[SLICES], floors[SLICES];
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		double before = slices[i].floor_ns;
		double after = slices[i + 1].floor_ns;

		if ((before >= far_ns) != far || (after >= far_ns) != far)
			continue;
		values[kept] = slices[i].value;
		floors[kept++] = (before + after) / 2;
	}
	return (struct reading){stats_median(values, kept),
				stats_median(floors, kept)};
}

void duet_measure(struct duet *duet, struct reading readings[PLACEMENT_COUNT])
{
	struct slice slices[SLICES + 1];
	size_t count;

	if (duet->rank) {
		follow(duet);
		return;
	}
	count = lead(duet, slices);
	for (int place = 0; place < PLACEMENT_COUNT; place++)
		readings[place] =
			summarize(slices, count, (double) duet->spec->far_ns,
				  place == PLACEMENT_FAR);
}
