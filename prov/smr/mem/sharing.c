/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/sharing.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mem/heap/segment.h"

/* A line starts with the range and the rights, as in "1000-2000 rw-s". */
static bool has_shared_mapping(const struct iovec *range)
{
	uintptr_t first = (uintptr_t) range->iov_base;
	FILE *maps = fopen("/proc/self/maps", "rce");
	bool shared = false;
	char *line = NULL, *rest;
	size_t size = 0;

	if (!maps)
		return false;
	while (!shared && getline(&line, &size, maps) > 0) {
		uintptr_t start = strtoull(line, &rest, 16);
		uintptr_t end = strtoull(rest + 1, &rest, 16);

		shared = end > first &&
			 MAX(start, first) - first < range->iov_len &&
			 strlen(rest) > 4 && rest[4] == 's';
	}
	free(line);
	fclose(maps);
	return shared;
}

/* Peers map private heap buffers too, but apply only CPU atomics to them. */
bool smr_range_is_shared(const struct iovec *range)
{
	struct smr_segment *segment;
	bool shared;

	if (&smr_preload_v1 &&
	    smr_preload_v1.owns(range->iov_base, range->iov_len))
		return false;
	segment = smr_segment_hold(range->iov_base, range->iov_len);
	shared = segment ? segment->flags & FI_SMR_SHARED :
			   has_shared_mapping(range);
	smr_segment_release(segment);
	return shared;
}
