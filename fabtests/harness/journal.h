/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_JOURNAL_H
#define FT_JOURNAL_H

/* A directory of journals for each case, seen through the smr command. */
#include <sys/stat.h>

#include "harness.h"

/* As ft_main(), and removes the directories afterwards. */
int ft_journal_main(int argc, char **argv, const struct ft_case *cases,
		    size_t count);

/* Before its first libfabric call, makes this rank record. Gives the place. */
const char *ft_journal_enable(void);

/* Puts the directory on a tmpfs of that size, for this rank alone. */
void ft_journal_confine(const char *size);

/* The lines of smr journal dump --json, with more options, that have a text. */
__attribute__((format(printf, 2, 3))) long
ft_journal_count(const char *options, const char *format, ...);

/* These are for a directory with one journal. */
const char *ft_journal_path(void);
struct stat ft_journal_stat(void);

#endif
