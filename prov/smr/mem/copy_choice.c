/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses between two copy instructions by timing them: see copy_to_shared().
 */
#include <stdbool.h>

#include "base/clock.h"
#include "mem/copy.h"

/* For shorter copies, rep movsb is too slow to start. */
#define CHOSEN_FROM ((size_t) 8192)

/* One copy in so many is timed, and one in so many is made the slower way. */
#define TIMED_EVERY 16u
#define TRIED_EVERY 512u

/* Until then the caches are cold, and both ways are tried in turn. */
#define EARLY_COPIES 8u

struct choice {
	uint32_t cost[2]; /* nanoseconds for 64 KiB, by vectors and by movsb */
	uint32_t copies;
	bool by_movsb;
};

static _Thread_local struct choice to_shared, from_shared;

static void copy_by(bool by_movsb, void *dst, const void *src, size_t len)
{
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
	if (by_movsb) {
		__asm__ volatile("rep movsb"
				 : "+D"(dst), "+S"(src), "+c"(len)
				 :
				 : "memory");
		return;
	}
#endif
	copy_cached(dst, src, len);
}

/* A fall is believed at once. A rise may be an interruption, so it is capped.
 */
static void record(struct choice *choice, bool by_movsb, uint64_t cost)
{
	uint32_t *known = &choice->cost[by_movsb];

	*known = (uint32_t) MIN(cost, *known ? *known + (uint64_t) *known / 2 :
					       UINT32_MAX / 2);
	choice->by_movsb =
		choice->copies >= EARLY_COPIES &&
		choice->cost[1] < choice->cost[0] - choice->cost[0] / 8;
}

static void copy_chosen(struct choice *choice, void *dst, const void *src,
			size_t len)
{
	uint32_t turn = ++choice->copies;
	bool by_movsb = choice->by_movsb;
	uint64_t start;

	if (turn > EARLY_COPIES && turn % TIMED_EVERY) {
		copy_by(by_movsb, dst, src, len);
		return;
	}
	by_movsb ^=
		turn <= EARLY_COPIES ? turn % 2 == 0 : turn % TRIED_EVERY == 0;
	start = smr_now();
	copy_by(by_movsb, dst, src, len);
	record(choice, by_movsb, (smr_now() - start) * 65536 / len + 1);
}

void copy_to_shared(void *dst, const void *src, size_t len)
{
	if (len < CHOSEN_FROM)
		copy_cached(dst, src, len);
	else
		copy_chosen(&to_shared, dst, src, len);
}

void copy_from_shared(void *dst, const void *src, size_t len)
{
	if (len < CHOSEN_FROM)
		copy_cached(dst, src, len);
	else
		copy_chosen(&from_shared, dst, src, len);
}
