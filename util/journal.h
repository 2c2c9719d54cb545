/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_H
#define SMR_JOURNAL_H

#include "journal/reader.h"
#include "json.h"

struct journal_options {
	const char *peer; /* NULL for all */
	uint64_t tag;
	bool has_tag;
	bool hex;
	bool json;
};

struct journal_file {
	const struct journal_options *options;
	const char *path;
	uint64_t messages; /* read so far, chosen or not */
	struct smr_reader reader;
};

/* What an action makes of journals. Any of these may be NULL. */
struct journal_view {
	/* A message that passed the filters. False fails the file. */
	bool (*message)(struct journal_file *file,
			const struct smr_record *record);
	void (*file_end)(const struct journal_file *file);
	void (*end)(const struct journal_options *options);
};

extern const struct journal_view journal_dump_view;
extern const struct journal_view journal_stats_view;
extern const struct journal_view journal_verify_view;

/* Reads a journal, or all in a directory. False if anything was refused. */
bool journal_walk(const char *path, const struct journal_view *view,
		  const struct journal_options *options);

void journal_print_name(const char *name);

/* These two add the MPI rank, if the endpoint's name carries one. */
void journal_print_endpoint(const char *name);
void journal_json_rank(struct json *json, const char *key, const char *name);

#endif
