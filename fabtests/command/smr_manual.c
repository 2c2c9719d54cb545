/* SPDX-License-Identifier: BSD-2-Clause */
/* Holds fi_smr(7)'s settings and fi_smr_shm(7)'s addresses to the provider. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness/harness.h"

#define PREFIX "FI_SMR_"
#define ENTRY ".TP\n.BR " PREFIX
#define DEFAULT "(default: "

static const char *environment_section(void)
{
	static char page[1 << 17];
	FILE *file = fopen(MANUAL, "r");
	char *start, *end;

	FT_CHECK(file && fread(page, 1, sizeof(page) - 1, file));
	fclose(file);
	start = strstr(page, "\n.SH ENVIRONMENT");
	end = start ? strstr(start + 1, "\n.SH ") : NULL;
	FT_CHECK(end);
	*end = '\0';
	return start;
}

static void settings(void)
{
	const char *section = environment_section();
	int count, registered = 0, documented = 0;
	struct fi_param *params;
	char entry[128];

	FT_OK(fi_getparams(&params, &count));
	for (int i = 0; i < count; i++) {
		const char *fallback = strstr(params[i].help_string, DEFAULT);

		if (strncmp(params[i].name, PREFIX, strlen(PREFIX)))
			continue;
		FT_CHECK(fallback);
		snprintf(entry, sizeof(entry), ".TP\n.BR %s \" (%s\"\n",
			 params[i].name, fallback + strlen(DEFAULT));
		if (!strstr(section, entry))
			FT_FAIL("fi_smr.7 lacks the entry %s", entry + 4);
		registered++;
	}
	fi_freeparams(params);
	for (const char *at = section; (at = strstr(at + 1, ENTRY));)
		documented++;
	FT_CHECK(registered);
	FT_EQ(documented, registered);
}

static void address_format(char name[FT_NAME_SIZE], const char *start, int id)
{
	memset(name, 0, FT_NAME_SIZE);
	snprintf(name, FT_NAME_SIZE, "%smanual-%d-%d", start, ft_pid(0), id);
}

/* Rank 0 takes each form as its node, and rank 1 reaches it by each. */
static void shm_addresses(void)
{
	static const char *const forms[] = {"fi_shm://", "fi_ns://",
					    "fi_ns://localhost:"};
	struct fi_info *hints = ft_hints(&(struct ft_options){0}), *info;
	char given[FT_NAME_SIZE], expected[FT_NAME_SIZE];
	struct ft_ep *ep;

	for (int own = 0; own < (int) FT_COUNT(forms); own++) {
		address_format(given, forms[own], own);
		address_format(expected, "fi_smr://", own);
		FT_OK(fi_getinfo(FT_API, given, NULL, ft_rank ? 0 : FI_SOURCE,
				 hints, &info));
		ep = ft_open(.info = info);
		FT_EQ(!strcmp(ep->name, expected), !ft_rank);
		ft_barrier();
		for (size_t form = 0; form < FT_COUNT(forms); form++) {
			address_format(given, forms[form], own);
			if (ft_rank)
				ft_send_checked(ep, ft_insert(ep, given), 8,
						form);
			else
				ft_recv_checked(ep, FI_ADDR_UNSPEC, 8, form);
		}
	}
	fi_freeinfo(hints);
}

static const struct ft_case cases[] = {
	{FT_CASE(settings), .ranks = 1},
	{FT_CASE(shm_addresses)},
};

FT_MAIN(cases)
