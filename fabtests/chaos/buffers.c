/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/check.h"
#include "ledger.h"
#include "shm/wire/layout.h"

static int count_in(struct smr_header *header)
{
	int held = 0;

	for (int mem = 0; mem < SMR_POOLS; mem++)
		for (int i = 0; i < SMR_POOL_BUFFERS; i++)
			held += !!LOAD(header->owners[mem][i].holder);
	return held;
}

static int count_bulk(struct smr_bulk_pool *bulk)
{
	int held = 0;

	for (int i = 0; i < SMR_BULK_BUFFERS; i++)
		held += !!LOAD(bulk->owners[i].holder);
	return held;
}

struct mapping {
	uintptr_t start;
	uintptr_t end;
	unsigned long offset;
	unsigned long inode;
};

static bool next_region_mapping(FILE *maps, struct mapping *mapping)
{
	char line[512], *rest;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "smr-region"))
			continue;
		mapping->start = strtoul(line, &rest, 16);
		mapping->end = strtoul(rest + 1, &rest, 16);
		mapping->offset = strtoul(strchr(rest + 1, ' '), &rest, 16);
		mapping->inode = strtoul(strchr(rest + 1, ' '), NULL, 10);
		return true;
	}
	return false;
}

/* Only its owner maps the start of a region with both banks. */
static char *own_front(const struct mapping *mapping)
{
	uintptr_t front = mapping->start + SMR_BULK_SIZE - mapping->offset;

	return mapping->offset <= SMR_BULK_SIZE &&
			       mapping->end >= front + SMR_CHANNELS_OFFSET ?
		       (char *) front :
		       NULL;
}

static int count_bulk_of(unsigned long inode)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	struct mapping mapping;
	int held = 0;

	FT_CHECK(maps);
	while (next_region_mapping(maps, &mapping))
		if (mapping.inode == inode && !mapping.offset)
			held = count_bulk((void *) mapping.start);
	fclose(maps);
	return held;
}

int buffers_held(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	int held = 0, regions = 0;
	struct mapping mapping;

	FT_CHECK(maps);
	while (next_region_mapping(maps, &mapping)) {
		char *front = own_front(&mapping);

		if (!front)
			continue;
		held += count_in((void *) (front + SMR_HEADER_OFFSET)) +
			count_bulk_of(mapping.inode);
		regions++;
	}
	fclose(maps);
	FT_CHECK(regions);
	return held;
}
