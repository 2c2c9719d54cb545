/* SPDX-License-Identifier: BSD-2-Clause */
/* smr journal dump and smr journal verify. */
#include <inttypes.h>
#include <time.h>

#include "base/clock.h"
#include "base/name.h"
#include "cli.h"
#include "journal.h"
#include "json.h"

#define HEX_LINE 32

static const char *kind_name(uint8_t kind)
{
	return kind == SMR_JOURNAL_TAGGED ? "tagged" : "msg";
}

static void print_hex(const uint8_t *bytes, size_t len)
{
	static const char digits[] = "0123456789abcdef";
	char text[2 * HEX_LINE];

	for (size_t i = 0; i < len; i++) {
		text[2 * i] = digits[bytes[i] >> 4];
		text[2 * i + 1] = digits[bytes[i] & 15];
	}
	fwrite(text, 2, len, stdout);
}

static bool print_payload(struct journal_file *file,
			  const struct smr_record *record)
{
	bool lines = !file->options->json;

	for (uint64_t done = 0; done < record->stored; done += HEX_LINE) {
		size_t len = MIN(record->stored - done, HEX_LINE);
		const uint8_t *bytes;

		if (smr_scan_bytes(&file->reader.scan,
				   smr_record_payload(record) + done, len,
				   &bytes))
			return !cli_error("%s shrank while it was read",
					  file->path);
		if (lines)
			printf("  %08" PRIx64 "  ", done);
		print_hex(bytes, len);
		if (lines)
			putchar('\n');
	}
	return true;
}

static bool dump_json(struct journal_file *file,
		      const struct smr_record *record, const char *to)
{
	const struct smr_journal_message *message = &record->message;
	struct json json = {.out = stdout};
	bool good = true;

	json_object_begin(&json, NULL);
	json_string(&json, "from", file->reader.name);
	json_string(&json, "to", to);
	json_uint(&json, "seq", message->sequence);
	json_uint(&json, "time", message->time);
	json_string(&json, "kind", kind_name(message->kind));
	if (message->kind == SMR_JOURNAL_TAGGED)
		json_uint(&json, "tag", message->tag);
	if (message->flags & SMR_JOURNAL_CQ_DATA)
		json_uint(&json, "data", message->data);
	json_uint(&json, "len", message->len);
	json_uint(&json, "journal", file->reader.incarnation);
	json_uint(&json, "offset", record->offset);
	journal_json_rank(&json, "from_rank", file->reader.name);
	journal_json_rank(&json, "to_rank", to);
	if (file->options->hex && file->reader.scan.headers_only) {
		json_null(&json, "payload");
	} else if (file->options->hex) {
		/* In pieces, since it may be larger than memory. */
		fputs(", \"payload\": \"", stdout);
		good = print_payload(file, record);
		putchar('"');
	}
	json_object_end(&json);
	return good;
}

static void print_time(uint64_t nanoseconds)
{
	time_t seconds = (time_t) (nanoseconds / SMR_SEC);
	char text[32] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(text, sizeof(text), "%FT%T", &parts);
	printf("%s.%09" PRIu64 "Z ", text, nanoseconds % SMR_SEC);
}

static bool dump_text(struct journal_file *file,
		      const struct smr_record *record, const char *to)
{
	const struct smr_journal_message *message = &record->message;

	print_time(message->time);
	journal_print_name(file->reader.name);
	fputs(" > ", stdout);
	journal_print_name(to);
	printf(" %s seq=%" PRIu64, kind_name(message->kind), message->sequence);
	if (message->kind == SMR_JOURNAL_TAGGED)
		printf(" tag=0x%" PRIx64, message->tag);
	if (message->flags & SMR_JOURNAL_CQ_DATA)
		printf(" data=0x%" PRIx64, message->data);
	printf(" len=%" PRIu64 "\n", message->len);
	return !file->options->hex || print_payload(file, record);
}

static bool dump_message(struct journal_file *file,
			 const struct smr_record *record)
{
	const char *to =
		file->reader.destinations[record->message.destination].name;

	return (file->options->json ? dump_json : dump_text)(file, record,
							     to) &&
	       !ferror(stdout);
}

const struct journal_view journal_dump_view = {.message = dump_message};

static void verify_file_end(const struct journal_file *file)
{
	static const char *const states[] = {
		[SMR_READER_CLOSED] = "closed",
		[SMR_READER_UNCLOSED] = "unclosed",
		[SMR_READER_TORN] = "torn",
		[SMR_READER_REFUSED] = "refused",
	};
	const struct smr_reader *reader = &file->reader;
	struct json json = {.out = stdout};

	if (!file->options->json) {
		journal_print_name(file->path);
		printf(": %s, %" PRIu64 " good messages%s%s",
		       states[reader->state], file->messages,
		       reader->scan.headers_only ? ", headers only" : "",
		       reader->gaps ? ", trimmed" : "");
		if (smr_name_rank(reader->name) >= 0)
			printf(", from rank %d", smr_name_rank(reader->name));
		putchar('\n');
		return;
	}
	json_object_begin(&json, NULL);
	json_string(&json, "file", file->path);
	json_string(&json, "state", states[reader->state]);
	json_uint(&json, "messages", file->messages);
	json_uint(&json, "offset", reader->offset);
	json_uint(&json, "trimmed_bytes", reader->trimmed_bytes);
	json_bool(&json, "headers_only", reader->scan.headers_only);
	journal_json_rank(&json, "rank", reader->name);
	if (reader->state == SMR_READER_REFUSED)
		json_string(&json, "cause", reader->cause);
	json_object_end(&json);
}

const struct journal_view journal_verify_view = {.file_end = verify_file_end};
