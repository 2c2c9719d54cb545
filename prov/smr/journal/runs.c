/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/runs.h"

#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

void smr_runs_clear(struct smr_runs *runs)
{
	free(runs->run);
	*runs = (struct smr_runs){0};
}

/* How many runs end at or before number. */
static size_t count_before(const struct smr_runs *runs, uint64_t number)
{
	size_t low = 0, high = runs->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (runs->run[middle].end <= number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool make_room(struct smr_runs *runs)
{
	size_t room = 2 * runs->room + 4;
	struct smr_run *grown;

	if (runs->count < runs->room)
		return true;
	grown = reallocarray(runs->run, room, sizeof(*grown));
	if (!grown)
		return false;
	runs->run = grown;
	runs->room = room;
	return true;
}

bool smr_runs_add(struct smr_runs *runs, uint64_t first, uint64_t end)
{
	size_t at = first ? count_before(runs, first - 1) : 0, after = at;

	if (first >= end)
		return true;
	for (; after < runs->count && runs->run[after].first <= end; after++) {
		first = MIN(first, runs->run[after].first);
		end = MAX(end, runs->run[after].end);
	}
	if (after == at && !make_room(runs))
		return false;
	if (after != at + 1)
		memmove(&runs->run[at + 1], &runs->run[after],
			(runs->count - after) * sizeof(*runs->run));
	runs->run[at] = (struct smr_run){first, end};
	runs->count = runs->count + 1 - (after - at);
	return true;
}

const struct smr_run *smr_runs_from(const struct smr_runs *runs,
				    uint64_t number)
{
	size_t at = count_before(runs, number);

	return at < runs->count ? &runs->run[at] : NULL;
}

uint64_t smr_runs_skip(const struct smr_runs *runs, uint64_t number)
{
	const struct smr_run *run = smr_runs_from(runs, number);

	return run && run->first <= number ? run->end : number;
}
