/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The journal's reader. Random bytes never pass a checksum, so the input builds
 * a file of sealed records with any fields, and then damages and cuts it.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "journal/checksum.h"
#include "journal/reader.h"

#define RECORDS_MAX 16
#define PAYLOAD_MAX (SMR_SCAN_BUFFER + 1000)

static uint8_t file[(RECORDS_MAX + 1) * (PAYLOAD_MAX + 128)];
static size_t size;

static void put(const void *bytes, size_t len)
{
	memcpy(file + size, bytes, len);
	size += len;
}

/* Zeros from the input give a sound header. */
static bool put_header(struct fuzz_input *input)
{
	struct smr_journal_header header = {.name = "fi_smr://fuzz"};

	memcpy(header.magic, SMR_JOURNAL_MAGIC, sizeof(header.magic));
	header.version = htole32(SMR_JOURNAL_VERSION + fuzz_byte(input) / 250);
	header.flags = htole32(fuzz_byte(input) / 126);
	header.checksum = htole32(smr_checksum(
		0, &header, offsetof(struct smr_journal_header, checksum)));
	put(&header, sizeof(header));
	return le32toh(header.flags) & SMR_JOURNAL_HEADERS_ONLY;
}

static void put_record(struct fuzz_input *input, bool headers_only)
{
	uint64_t head[SMR_WORDS_DESTINATION] = {0}, len = fuzz_number(input);
	uint8_t kind = fuzz_byte(input) % (SMR_JOURNAL_END + 2);
	size_t head_size = SMR_JOURNAL_COMMON_HEAD,
	       body = MIN(len, PAYLOAD_MAX);

	if (kind == SMR_JOURNAL_DESTINATION) {
		head_size = SMR_JOURNAL_LONGEST_HEAD;
		memset(&head[SMR_WORDS_COMMON], 'n',
		       fuzz_byte(input) % (SMR_JOURNAL_NAME_SIZE + 1));
	} else if (smr_journal_is_message(kind)) {
		head_size = SMR_JOURNAL_MESSAGE_HEAD;
		body = headers_only ? 0 : body;
	}
	memset(file + size + head_size, 'p', body);
	memset(file + size + head_size + body, 0, SMR_JOURNAL_ALIGN);
	if (smr_journal_is_message(kind)) {
		uint64_t sum = smr_checksum(0, file + size + head_size, body);

		head[SMR_WORD_ROUTE] =
			htole64(fuzz_byte(input) % 4 | sum << 32);
		head[SMR_WORD_SEQUENCE] = htole64(fuzz_number(input));
	}
	head[SMR_WORD_LEN] = htole64(len);
	head[SMR_WORD_SEAL] = htole64(kind | fuzz_byte(input) / 126 << 8);
	head[SMR_WORD_SEAL] = kind ? smr_checksum_seal(head, head_size) : 0;
	put(head, head_size);
	size = align_up(size + body, SMR_JOURNAL_ALIGN);
}

static void read_all(int fd)
{
	static struct smr_reader reader;
	struct smr_record record;
	uint64_t end = 0;

	smr_reader_init(&reader, fd);
	while (smr_reader_next(&reader, &record)) {
		uint32_t to = record.message.destination;

		RIG_CHECK(record.offset >= end && record.end <= size);
		RIG_CHECK(smr_record_payload(&record) + record.stored <=
			  record.end);
		RIG_CHECK(smr_checksum(0, file + smr_record_payload(&record),
				       record.stored) == record.checksum);
		RIG_CHECK(to < reader.destination_count);
		RIG_CHECK(memchr(reader.destinations[to].name, 0,
				 SMR_JOURNAL_NAME_SIZE));
		end = record.end;
	}
	RIG_CHECK(reader.state != SMR_READER_READING && reader.offset <= size);
	RIG_CHECK((reader.state == SMR_READER_REFUSED) == !!reader.cause[0]);
	smr_reader_destroy(&reader);
}

void fuzz_one(struct fuzz_input *input)
{
	int fd = memfd_create("journal", MFD_CLOEXEC);
	unsigned records = fuzz_byte(input) % RECORDS_MAX;
	uint64_t cut = fuzz_number(input);
	bool headers_only;

	size = 0;
	headers_only = put_header(input);
	while (records--)
		put_record(input, headers_only);
	while (input->left) {
		size_t at = size - 1 - fuzz_number(input) % size;

		fuzz_read(input, file + at, 1 + fuzz_byte(input) % 24);
	}
	size -= cut % (size + 1);
	RIG_CHECK(write(fd, file, size) == (ssize_t) size);
	read_all(fd);
	close(fd);
}
