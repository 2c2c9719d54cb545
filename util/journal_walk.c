/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds journals, reads them for a view, and reports what is wrong. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/name.h"
#include "cli.h"
#include "escape.h"
#include "journal.h"
#include "path.h"

void journal_print_name(const char *name)
{
	escape_terminal(stdout, name, strlen(name));
}

void journal_print_endpoint(const char *name)
{
	if (smr_name_rank(name) >= 0)
		printf("rank %d ", smr_name_rank(name));
	journal_print_name(name);
}

void journal_json_rank(struct json *json, const char *key, const char *name)
{
	if (smr_name_rank(name) >= 0)
		json_uint(json, key, (uint64_t) smr_name_rank(name));
}

static const char *without_prefix(const char *name)
{
	return strncmp(name, SMR_NAME_PREFIX, SMR_NAME_PREFIX_LEN) ?
		       name :
		       name + SMR_NAME_PREFIX_LEN;
}

static bool is_chosen(const struct journal_file *file,
		      const struct smr_journal_message *message)
{
	const struct journal_options *options = file->options;
	const char *to = file->reader.destinations[message->destination].name;

	if (options->has_tag && (message->kind != SMR_JOURNAL_TAGGED ||
				 message->tag != options->tag))
		return false;
	return !options->peer ||
	       !strcmp(without_prefix(options->peer), without_prefix(to));
}

static void report_ending(const struct journal_file *file)
{
	const struct smr_reader *reader = &file->reader;

	fflush(stdout);
	if (reader->state == SMR_READER_REFUSED)
		cli_warn("%s: refused at offset %" PRIu64 ": %s", file->path,
			 reader->offset, reader->cause);
	else if (reader->state == SMR_READER_TORN)
		cli_warn("%s: the last record, at offset %" PRIu64
			 ", is torn; all before it was read",
			 file->path, reader->offset);
}

static bool walk_file(const char *path, const struct journal_view *view,
		      const struct journal_options *options)
{
	/* A pipe must not block us before the reader can refuse it. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct journal_file file = {.options = options, .path = path};
	struct smr_record record;
	bool good = true;

	if (fd < 0) {
		cli_warn("cannot open %s: %s", path, strerror(errno));
		return false;
	}
	smr_reader_init(&file.reader, fd);
	while (good && smr_reader_next(&file.reader, &record)) {
		file.messages++;
		if (view->message && is_chosen(&file, &record.message))
			good = view->message(&file, &record);
	}
	if (view->file_end)
		view->file_end(&file);
	report_ending(&file);
	smr_reader_destroy(&file.reader);
	close(fd);
	return good && file.reader.state != SMR_READER_REFUSED;
}

static int is_journal(const struct dirent *entry)
{
	return !fnmatch("*" SMR_JOURNAL_SUFFIX, entry->d_name, 0);
}

bool journal_walk(const char *path, const struct journal_view *view,
		  const struct journal_options *options)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_journal, alphasort);
	bool good = count > 0;
	char file[PATH_MAX];

	if (count < 0)
		return walk_file(path, view, options);
	if (!count)
		cli_warn("%s has no journal (*" SMR_JOURNAL_SUFFIX "); run the "
			 "program with FI_SMR_JOURNAL_DIR set to it",
			 path);
	for (int i = 0; i < count; i++) {
		if (path_format(file, "%s/%s", path, entries[i]->d_name))
			good &= walk_file(file, view, options);
		else
			good = !cli_error("the path %s is too long", path);
		free(entries[i]);
	}
	free(entries);
	return good;
}
