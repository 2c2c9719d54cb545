/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_DUET_H
#define SMR_BENCH_DUET_H

/*
 * Times a two-process test. The time is cut into slices, and between them the
 * two processes bounce a bare cache line: the floor. A slice counts for the
 * placement that the floor shows at both its ends. Knows no transport, so the
 * libfabric and MPI benchmarks measure in the same way.
 */
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "bench/spec.h"

#define DUET_RING_SLOTS 64

/* Keeps the adjacent-line prefetcher from coupling two words. */
#define DUET_LINE 128

enum placement {
	PLACEMENT_NEAR,
	PLACEMENT_FAR,
	PLACEMENT_COUNT
};

extern const char *const placement_names[PLACEMENT_COUNT];

struct duet_word {
	alignas(DUET_LINE) _Atomic uint64_t value;
};

/* Mapped by both ranks, and zero at first. */
struct duet_shared {
	struct duet_word ring[2][DUET_RING_SLOTS]; /* indexed by writer */
	struct duet_word arrived[2];
	struct duet_word rounds; /* of the next slice; rank 0 writes */
};

struct duet {
	const struct spec *spec;
	struct duet_shared *shared;
	int rank;
	void *context;
	/* Leaves nothing outstanding when it returns. */
	void (*run)(void *context, uint64_t rounds);
	/* Drives the transport while this rank waits for the other. */
	void (*progress)(void *context);
	/* Called once a slice, if set. */
	void (*heartbeat)(void);
	uint64_t meetings;
	uint64_t bounces;
};

/* Medians over the slices of one placement; NAN if it had none. */
struct reading {
	double value;
	double floor_ns;
};

/* Returns when both ranks have called it. */
void duet_meet(struct duet *duet);

/* Both ranks call this, and rank 0 gets the readings. */
void duet_measure(struct duet *duet, struct reading readings[PLACEMENT_COUNT]);

#endif
