/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fault.h"
#include "journal/checksum.h"
#include "journal/reader.h"
#include "journal/runs.h"
#include "journal/trim.h"

#define DESTINATIONS 3
#define HEADER sizeof(struct smr_journal_header)

static const char name[SMR_JOURNAL_NAME_SIZE] = "fi_smr://name";
static struct smr_destination to[DESTINATIONS];
static struct smr_writer writer;
static struct smr_reader reader;
static uint8_t bytes[70000];
static int fd;

static void open_journal(void)
{
	char directory[] = "/tmp/smr-journal-XXXXXX", path[64];
	const struct smr_writer_attr attr = {path, name, .incarnation = 1};

	cr_assert(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/file", directory);
	cr_assert_eq(smr_writer_open(&writer, &attr), 0);
	cr_assert_eq(smr_writer_open(&(struct smr_writer){0}, &attr), -EEXIST);
	fd = open(path, O_RDWR | O_CLOEXEC);
	cr_assert(fd >= 0 && !unlink(path) && !rmdir(directory));
	for (int i = 0; i < DESTINATIONS; i++)
		cr_assert_eq(smr_writer_declare(&writer, &to[i], name), 0);
	memset(bytes, 0xa5, sizeof(bytes));
}

TestSuite(journal, .init = open_journal);

static void append(struct smr_destination *destination, size_t len)
{
	const struct smr_journal_message message = {.kind = SMR_JOURNAL_TAGGED};
	struct iov_list payload;

	iov_list_single(&payload, bytes, len);
	if (smr_writer_reserve_message(&writer, len))
		cr_assert_fail("no room");
	smr_writer_append(&writer, destination, &message, &payload);
}

/* Counts the messages, and those among them that must have been kept. */
static size_t read_all(uint64_t *kept)
{
	struct smr_record record;
	size_t count = 0;

	smr_reader_init(&reader, fd);
	for (; smr_reader_next(&reader, &record); count++)
		if (kept)
			*kept += record.message.sequence >=
				 to[record.message.destination].kept;
	smr_reader_destroy(&reader);
	return count;
}

static void overwrite(uint64_t offset, const void *with, size_t len)
{
	cr_assert_eq(pwrite(fd, with, len, (off_t) offset), (ssize_t) len);
}

Test(journal, any_flipped_bit_is_found_at_its_record)
{
	uint64_t starts[8] = {0}, size;
	uint8_t good[1024];
	size_t at = 0;

	for (int i = 0; i < DESTINATIONS; i++)
		starts[1 + i] = HEADER + i * SMR_JOURNAL_LONGEST_HEAD;
	for (size_t i = 0; i < 3; i++) {
		starts[4 + i] = writer.end;
		append(&to[i % 2], 13 * i);
	}
	starts[7] = writer.end;
	smr_writer_close(&writer);
	size = read(fd, good, sizeof(good));
	for (uint64_t offset = 0; offset < size; offset++) {
		at += at < 7 && offset == starts[at + 1];
		for (int bit = 0; bit < 8; bit++) {
			uint8_t bad = good[offset] ^ 1 << bit;
			/* An end mark turned message is one that was cut. */
			bool is_cut = offset == starts[7] &&
				      smr_journal_is_message(bad);

			overwrite(offset, &bad, 1);
			read_all(NULL);
			cr_assert_eq(reader.state,
				     is_cut ? SMR_READER_TORN :
					      SMR_READER_REFUSED,
				     "at %d", (int) offset);
			cr_assert(!at || reader.offset == starts[at]);
		}
		overwrite(offset, &good[offset], 1);
	}
	cr_assert_eq(read_all(NULL), 3);
	cr_assert_eq(reader.state, SMR_READER_CLOSED);
}

Test(journal, a_cut_keeps_every_whole_record)
{
	uint64_t first = writer.end, size = smr_journal_message_size(30);

	for (int i = 0; i < 3; i++)
		append(to, 30);
	smr_writer_close(&writer);
	for (uint64_t left = 3 * size; left; left--) {
		cr_assert_eq(ftruncate(fd, (off_t) (first + left)), 0);
		cr_assert_eq(read_all(NULL), left / size);
		cr_assert_eq(reader.state, left % size ? SMR_READER_TORN :
							 SMR_READER_UNCLOSED);
		cr_assert_eq(reader.offset, first + left / size * size);
	}
}

Test(journal, only_the_last_record_may_lack_its_seal)
{
	const uint64_t none = 0;
	uint64_t first = writer.end, last;

	append(to, 5000);
	last = writer.end;
	append(to, 5000);
	overwrite(last, &none, sizeof(none));
	cr_assert_eq(read_all(NULL), 1);
	cr_assert(reader.state == SMR_READER_TORN && reader.offset == last);
	overwrite(first, &none, sizeof(none));
	cr_assert_eq(read_all(NULL), 0);
	cr_assert(reader.state == SMR_READER_REFUSED && reader.offset == first);
	smr_writer_close(&writer);
}

Test(journal, a_missing_message_is_refused)
{
	append(to, 1);
	to->next++;
	append(to, 1);
	smr_writer_close(&writer);
	cr_assert_eq(read_all(NULL), 1);
	cr_assert_str_eq(reader.cause, "a message is out of sequence");
}

static void expect_refusal(const char *cause)
{
	read_all(NULL);
	cr_assert_eq(reader.state, SMR_READER_REFUSED, "no %s", cause);
	cr_assert(strstr(reader.cause, cause), "%s", reader.cause);
}

Test(journal, a_good_checksum_excuses_no_impossible_record)
{
	static const struct {
		uint64_t kind, len, route;
		size_t size;
		const char *cause;
	} records[] = {
		{SMR_JOURNAL_MSG | 2 << 8, 0, 0, 56, "impossible flags"},
		{SMR_JOURNAL_MSG, UINT64_MAX, 0, 56, "or length"},
		{SMR_JOURNAL_GAP, 8, 0, 16, "or length"},
		{SMR_JOURNAL_MSG, 0, DESTINATIONS, 56, "unknown destination"},
		{SMR_JOURNAL_DESTINATION, 0, 0, 80, "no valid name"},
		{SMR_JOURNAL_END, 0, 1, 16, "follows the end mark"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		uint64_t head[SMR_WORDS_DESTINATION] = {
			htole64(records[i].kind), htole64(records[i].len),
			htole64(records[i].route)};

		head[SMR_WORD_SEAL] = smr_checksum_seal(head, records[i].size);
		overwrite(writer.end, head, sizeof(head));
		expect_refusal(records[i].cause);
	}
	smr_writer_close(&writer);
}

Test(journal, an_impossible_or_cut_header_is_refused)
{
	struct smr_journal_header header;

	smr_writer_close(&writer);
	cr_assert_eq(read(fd, &header, HEADER), HEADER);
	header.flags = htole32(2);
	header.checksum = htole32(smr_checksum(0, &header, HEADER - 4));
	overwrite(0, &header, HEADER);
	expect_refusal("impossible field");
	cr_assert_eq(ftruncate(fd, HEADER - 1), 0);
	expect_refusal("inside its header");
}

static void trim(struct smr_destination *destination, uint64_t kept)
{
	int err;

	destination->kept = kept;
	while ((err = smr_writer_trim(&writer, destination)) == -EAGAIN)
		;
	cr_assert_eq(err, 0);
}

Test(journal, trimming_keeps_what_any_destination_needs)
{
	uint64_t random = 1;
	struct stat status;

	for (int round = 0; round < 40; round++) {
		struct smr_destination *one = &to[round % DESTINATIONS];
		uint64_t wanted = 0, kept = 0;

		for (int i = 0; i < (round == 20 ? 20000 : 100); i++)
			append(&to[random_below(&random, DESTINATIONS)],
			       random_below(&random,
					    i < 3 ? sizeof(bytes) : 200));
		trim(one, one->next - random_below(&random, 10));
		for (int i = 0; i < DESTINATIONS; i++)
			wanted += to[i].next - to[i].kept;
		read_all(&kept);
		cr_assert_eq(reader.state, SMR_READER_UNCLOSED, "%s",
			     reader.cause);
		cr_assert_eq(kept, wanted);
	}
	for (int i = 0; i < DESTINATIONS; i++)
		trim(&to[i], to[i].next);
	cr_assert_lt(writer.end - writer.freed, writer.end / 20);
	smr_writer_close(&writer);
	cr_assert_eq(fstat(fd, &status), 0);
	cr_assert_lt(status.st_blocks * 512, status.st_size / 20);
}

Test(journal, rounds_of_trimming_leave_no_pages_behind)
{
	uint64_t random = 1;

	for (int round = 0; round < 300; round++) {
		size_t first = random_below(&random, DESTINATIONS);

		for (int i = 0; i < 40; i++)
			append(&to[random_below(&random, DESTINATIONS)],
			       random_below(&random, round % 2 ? 2000 : 100));
		for (size_t i = first; i < first + DESTINATIONS; i++) {
			struct smr_destination *one = &to[i % DESTINATIONS];
			uint64_t left =
				round % 3 ? 0 : (one->next - one->kept) / 2;

			trim(one, one->next - left);
		}
	}
	cr_assert_leq(writer.end - writer.freed, 3 * writer.page_size);
	smr_writer_close(&writer);
}

Test(journal, trimming_makes_room_under_the_limit)
{
	writer.limit = 1 << 20;
	for (int round = 0; round < 5; round++) {
		uint64_t before = to->next;

		while (!smr_writer_reserve_message(&writer, 10000))
			append(to, 10000);
		cr_assert_eq(smr_writer_reserve_message(&writer, 10000),
			     -EOVERFLOW);
		cr_assert_gt(to->next - before, 80);
		trim(to, to->next);
	}
	smr_writer_close(&writer);
}

Test(checksum, is_crc32c_in_any_pieces)
{
	uint64_t random = 1;

	cr_assert_eq(smr_checksum(0, "123456789", 9), 0xe3069283);
	for (size_t len = 0; len < 100; len++) {
		size_t cut = random_below(&random, len + 1);
		uint32_t sum = smr_checksum(0, bytes, cut);

		cr_assert_eq(smr_checksum(sum, bytes + cut, len - cut),
			     smr_checksum_portable(0, bytes, len));
		bytes[len] = (uint8_t) random_below(&random, 256);
	}
}

Test(runs, agree_with_a_bitmap)
{
	struct smr_runs runs = {0};
	uint64_t random = 1;
	bool has[310] = {0};

	for (int i = 0; i < 300; i++) {
		uint64_t first = random_below(&random, 300), lacking = 309;
		uint64_t len = random_below(&random, 6);
		size_t count = 0;

		cr_assert(smr_runs_add(&runs, first, first + len));
		memset(has + first, true, len);
		for (uint64_t number = lacking; number--;) {
			count += has[number] && !has[number + 1];
			lacking = has[number] ? lacking : number;
			if (smr_runs_skip(&runs, number) != lacking)
				cr_assert_fail("step %d", i);
		}
		cr_assert_eq(runs.count, count);
	}
	smr_runs_clear(&runs);
}
