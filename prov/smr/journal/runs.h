/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_RUNS_H
#define SMR_JOURNAL_RUNS_H

/* A set of sequence numbers, as sorted disjoint ranges. Empty when zeroed. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct smr_run {
	uint64_t first;
	uint64_t end; /* one past the last */
};

struct smr_runs {
	struct smr_run *run;
	size_t count;
	size_t room;
};

void smr_runs_clear(struct smr_runs *runs);

/* False, with the set unchanged, if memory has run out. */
bool smr_runs_add(struct smr_runs *runs, uint64_t first, uint64_t end);

/* The first run that has number or a later one; NULL if there is none. */
const struct smr_run *smr_runs_from(const struct smr_runs *runs,
				    uint64_t number);

/* The least number from this one on that the set lacks. */
uint64_t smr_runs_skip(const struct smr_runs *runs, uint64_t number);

#endif
