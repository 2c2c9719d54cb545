/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/launcher.h"

#include <stdint.h>
#include <stdlib.h>

static int first_number(const char *const *variables)
{
	for (; *variables; variables++) {
		const char *text = getenv(*variables);
		char *end;
		long number;

		if (!text)
			continue;
		number = strtol(text, &end, 10);
		if (end != text && !*end && number >= 0 && number <= INT32_MAX)
			return (int) number;
	}
	return -1;
}

int smr_launcher_rank(void)
{
	return first_number((const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK",
					     "PMIX_RANK", "SLURM_PROCID",
					     NULL});
}

int smr_launcher_local_size(void)
{
	return first_number((const char *[]){"OMPI_COMM_WORLD_LOCAL_SIZE",
					     "MPI_LOCALNRANKS", NULL});
}

/* Within an allocation of Slurm's, the MPI's own launcher knows better. */
bool smr_launcher_has_other_hosts(void)
{
	int here = smr_launcher_local_size();
	int all = first_number(
		(const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", NULL});

	if (here > 0 && all > 0)
		return here < all;
	return first_number((const char *[]){"SLURM_STEP_NUM_NODES", NULL}) > 1;
}
