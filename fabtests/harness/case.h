/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_CASE_H
#define FT_CASE_H

#include <stddef.h>

/*
 * Settings under which a case is repeated; a NULL name ends a list. libfabric
 * reads its own variables, such as FI_LOG_LEVEL, earlier: in ft_main().
 */
struct ft_variant {
	const char *name;
	const char *env; /* "NAME=value NAME=value" */
};

struct ft_case {
	const char *name;
	void (*run)(void); /* on every rank */
	const struct ft_variant *variants;
	const char *env;
	int ranks;     /* 2 if unset */
	int hosts;     /* 1 if unset; rank N is on host N % hosts */
	int timeout_s; /* 30 if unset */
	long arg;      /* becomes ft_arg */
};

/* The start of a table row, for a case named after its function. */
#define FT_CASE(function) .name = #function, .run = function

extern const struct ft_variant ft_cma_on_off[];
extern const struct ft_variant ft_every_method[];

extern int ft_rank, ft_ranks, ft_hosts;
extern long ft_arg;
extern const char *ft_provider;

/*
 * Runs the cases that the command line selects, or all. A rank that returns
 * drives progress until the others have too, then closes its endpoints.
 */
int ft_main(int argc, char **argv, const struct ft_case *cases, size_t count);

#define FT_MAIN(cases)                                              \
	int main(int argc, char **argv)                             \
	{                                                           \
		return ft_main(argc, argv, cases, FT_COUNT(cases)); \
	}

#endif
