/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/user.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_OVERFLOW_UID 65534
#define NO_UID ((uid_t) -1)
#define LINE_SIZE 64

/* The uid that unmapped users show as. Relaxed: the service lock orders it. */
static _Atomic uid_t doubtful = DEFAULT_OVERFLOW_UID;

struct uid_range {
	unsigned long inner;
	unsigned long outer;
	unsigned long count;
};

/* The line of our namespace's map that holds uid; a count of 0 if none does. */
static struct uid_range range_of(uid_t uid)
{
	FILE *map = fopen("/proc/self/uid_map", "rce");
	char line[LINE_SIZE], *at;
	struct uid_range range;

	while (map && fgets(line, sizeof(line), map)) {
		range.inner = strtoul(line, &at, 10);
		range.outer = strtoul(at, &at, 10);
		range.count = strtoul(at, &at, 10);
		if (uid - range.inner < range.count) {
			fclose(map);
			return range;
		}
	}
	if (map)
		fclose(map);
	return (struct uid_range){uid, uid, 0};
}

static uid_t overflow_uid(void)
{
	FILE *file = fopen("/proc/sys/kernel/overflowuid", "rce");
	uid_t uid = DEFAULT_OVERFLOW_UID;
	char line[LINE_SIZE];

	if (!file)
		return uid;
	if (fgets(line, sizeof(line), file))
		uid = (uid_t) strtoul(line, NULL, 10);
	fclose(file);
	return uid;
}

uid_t smr_user_outer_id(void)
{
	uid_t uid = geteuid();
	struct uid_range range = range_of(uid);

	return (uid_t) (uid - range.inner + range.outer);
}

/*
 * Every user that our namespace does not map shows as the overflow uid, so it
 * proves nothing unless all are mapped.
 */
void smr_user_review(void)
{
	uid_t uid = overflow_uid();

	if (range_of(uid).count == UINT32_MAX)
		uid = NO_UID;
	atomic_store_explicit(&doubtful, uid, memory_order_relaxed);
}

bool smr_user_is_self(uid_t uid)
{
	return uid == geteuid() &&
	       uid != atomic_load_explicit(&doubtful, memory_order_relaxed);
}
