/* SPDX-License-Identifier: BSD-2-Clause */
/* smr journal stats. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "journal.h"
#include "json.h"

/* Class n > 0 has the lengths of n bits. */
#define SIZE_CLASSES 64
#define BAR_WIDTH 40

struct tally {
	uint64_t messages;
	uint64_t bytes;
};

static struct {
	struct tally *by_destination; /* of the file that is being read */
	size_t destination_count;
	uint64_t by_size[SIZE_CLASSES];
	struct tally total;
} stats;

static void tally_add(struct tally *tally, uint64_t len)
{
	tally->messages++;
	tally->bytes += len;
}

static bool cover_destinations(size_t count)
{
	struct tally *grown =
		reallocarray(stats.by_destination, count, sizeof(*grown));

	if (!grown)
		return false;
	memset(grown + stats.destination_count, 0,
	       (count - stats.destination_count) * sizeof(*grown));
	stats.by_destination = grown;
	stats.destination_count = count;
	return true;
}

static bool stats_message(struct journal_file *file,
			  const struct smr_record *record)
{
	uint32_t to = record->message.destination;
	uint64_t len = record->message.len;

	if (to >= stats.destination_count &&
	    !cover_destinations(file->reader.destination_room))
		return !cli_error("out of memory");
	if (!stats.total.messages && !file->options->json)
		printf("%12s %16s  %s\n", "messages", "bytes", "from > to");
	tally_add(&stats.by_destination[to], len);
	tally_add(&stats.total, len);
	stats.by_size[len ? SIZE_CLASSES - __builtin_clzll(len) : 0]++;
	return true;
}

static void print_pair(const struct journal_file *file, const char *to,
		       const struct tally *tally)
{
	struct json json = {.out = stdout};

	if (file->options->json) {
		json_object_begin(&json, NULL);
		json_string(&json, "from", file->reader.name);
		json_string(&json, "to", to);
		json_uint(&json, "messages", tally->messages);
		json_uint(&json, "bytes", tally->bytes);
		journal_json_rank(&json, "from_rank", file->reader.name);
		journal_json_rank(&json, "to_rank", to);
		json_object_end(&json);
		return;
	}
	printf("%12" PRIu64 " %16" PRIu64 "  ", tally->messages, tally->bytes);
	journal_print_endpoint(file->reader.name);
	fputs(" > ", stdout);
	journal_print_endpoint(to);
	putchar('\n');
}

static void stats_file_end(const struct journal_file *file)
{
	for (size_t to = 0; to < stats.destination_count; to++)
		if (stats.by_destination[to].messages)
			print_pair(file, file->reader.destinations[to].name,
				   &stats.by_destination[to]);
	free(stats.by_destination);
	stats.by_destination = NULL;
	stats.destination_count = 0;
}

static void print_class(int bits, bool as_json)
{
	uint64_t limit = UINT64_C(1) << bits, count = stats.by_size[bits];
	double share = (double) count / (double) stats.total.messages;
	struct json json = {.out = stdout};

	if (as_json) {
		json_object_begin(&json, NULL);
		json_uint(&json, "min_len", limit / 2);
		json_uint(&json, "max_len", limit - 1);
		json_uint(&json, "messages", count);
		json_object_end(&json);
		return;
	}
	printf("%12" PRIu64 " %10" PRIu64 " to %-10" PRIu64 " ", count,
	       limit / 2, limit - 1);
	for (int i = 0; i < share * BAR_WIDTH; i++)
		putchar('#');
	putchar('\n');
}

static void stats_end(const struct journal_options *options)
{
	if (!options->json && !stats.total.messages)
		puts("no messages");
	else if (!options->json)
		printf("%12" PRIu64 " %16" PRIu64 "  in all\n\n%12s %13s\n",
		       stats.total.messages, stats.total.bytes, "messages",
		       "of bytes");
	for (int bits = 0; bits < SIZE_CLASSES; bits++)
		if (stats.by_size[bits])
			print_class(bits, options->json);
}

const struct journal_view journal_stats_view = {
	.message = stats_message,
	.file_end = stats_file_end,
	.end = stats_end,
};
