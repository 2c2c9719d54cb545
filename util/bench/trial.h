/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_TRIAL_H
#define SMR_BENCH_TRIAL_H

#include "bench/duet.h"
#include "bench/team.h"

enum memory_kind {
	MEMORY_SHARED,
	MEMORY_PRIVATE,
	MEMORY_TABLES,
	MEMORY_KINDS
};

/* One run of one test on one provider, in processes of its own. */
struct trial {
	/* A test of many ranks has no placement, and fills the first. */
	struct reading readings[PLACEMENT_COUNT];
	double memory[MEMORY_KINDS]; /* bytes a rank, for footprint */
	char error[TEAM_ERROR_SIZE];
};

/* Each returns false with the cause in trial->error. */
bool trial_run(const struct spec *spec, const char *provider,
	       struct trial *trial);

/* Only opens and closes an endpoint. */
bool trial_probe(const struct spec *spec, const char *provider,
		 struct trial *trial);

#endif
