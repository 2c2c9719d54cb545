/* SPDX-License-Identifier: BSD-2-Clause */
#include "leases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../harness/check.h"
#include "ledger.h"
#include "region/layout.h"

static int count_in(struct smr_header *header)
{
	int held = 0;

	for (int bank = 0; bank < SMR_BANKS; bank++)
		for (int i = 0; i < SMR_BANK_BUFFERS; i++)
			held += !!LOAD(header->leases[bank][i].holder);
	return held;
}

/* Only its owner maps the start of a region with both banks. */
int leases_held(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	int held = 0, regions = 0;
	char line[512], *rest;

	FT_CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &rest, 16);
		uintptr_t end = strtoul(rest + 1, &rest, 16);

		if (!strstr(rest, "smr-region") ||
		    !strstr(rest, "s 00000000 ") ||
		    end - start < SMR_CHANNELS_OFFSET)
			continue;
		held += count_in((void *) (start + SMR_HEADER_OFFSET));
		regions++;
	}
	fclose(maps);
	FT_CHECK(regions);
	return held;
}
