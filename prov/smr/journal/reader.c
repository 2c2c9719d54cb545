/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/reader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "journal/checksum.h"

static bool refuse(struct smr_reader *reader, const char *cause)
{
	snprintf(reader->cause, sizeof(reader->cause), "%s", cause);
	reader->state = SMR_READER_REFUSED;
	return false;
}

static bool measure(struct smr_reader *reader)
{
	struct stat status;

	if (fstat(reader->scan.fd, &status))
		return refuse(reader, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return refuse(reader, "not a journal: not a regular file");
	reader->scan.limit = status.st_size;
	smr_scan_forget(&reader->scan);
	return true;
}

static bool is_name(const char name[SMR_JOURNAL_NAME_SIZE])
{
	return name[0] && !name[SMR_JOURNAL_NAME_SIZE - 1];
}

/* The version comes first: a later one may have another header. */
static bool check_header(struct smr_reader *reader,
			 const struct smr_journal_header *header, size_t len)
{
	size_t summed = offsetof(struct smr_journal_header, checksum);
	uint32_t version = le32toh(header->version);
	char cause[sizeof(reader->cause)];

	if (memcmp(header->magic, SMR_JOURNAL_MAGIC, sizeof(header->magic)) !=
	    0)
		return refuse(reader, "not a journal: wrong magic number");
	if (version > SMR_JOURNAL_VERSION) {
		reader->offset = offsetof(struct smr_journal_header, version);
		snprintf(cause, sizeof(cause),
			 "format version %u is newer than this release's %u; "
			 "use a newer smr",
			 version, SMR_JOURNAL_VERSION);
		return refuse(reader, cause);
	}
	if (len < sizeof(*header))
		return refuse(reader, "the file ends inside its header");
	if (le32toh(header->checksum) != smr_checksum(0, header, summed))
		return refuse(reader, "the header has a wrong checksum");
	if (!version || le32toh(header->flags) & ~SMR_JOURNAL_HEADERS_ONLY ||
	    header->reserved[0] || header->reserved[1] ||
	    !is_name(header->name))
		return refuse(reader, "the header has an impossible field");
	return true;
}

void smr_reader_init(struct smr_reader *reader, int fd)
{
	struct smr_journal_header header = {0};
	enum smr_scan_result result;
	const uint8_t *bytes;
	size_t len;

	memset(reader, 0, offsetof(struct smr_reader, scan.buffer));
	reader->scan.fd = fd;
	if (!measure(reader))
		return;
	reader->first_size = reader->scan.limit;
	/* Its writer has only just created it, or was killed then. */
	if (!reader->first_size) {
		reader->state = SMR_READER_UNCLOSED;
		return;
	}
	len = MIN(sizeof(header), reader->first_size);
	result = smr_scan_bytes(&reader->scan, 0, len, &bytes);
	if (result == SMR_SCAN_BAD) {
		refuse(reader, reader->scan.cause);
		return;
	}
	if (result == SMR_SCAN_GOOD)
		memcpy(&header, bytes, len);
	if (!check_header(reader, &header, len))
		return;
	memcpy(reader->name, header.name, sizeof(reader->name));
	reader->incarnation = le64toh(header.incarnation);
	reader->scan.headers_only =
		le32toh(header.flags) & SMR_JOURNAL_HEADERS_ONLY;
	reader->offset = sizeof(header);
}

void smr_reader_destroy(struct smr_reader *reader)
{
	free(reader->destinations);
}

/*
 * A writer stores a record's length first and its seal last. So one that was
 * killed left nothing beyond that length, where a lost seal leaves the rest of
 * the file. Gives SMR_SCAN_UNSEALED if no record was even begun.
 */
static enum smr_scan_result examine_tail(struct smr_scan *scan, uint64_t offset)
{
	uint64_t head[SMR_WORDS_COMMON], len, size = SMR_JOURNAL_LONGEST_HEAD;
	const char *cause = "a record has lost its first bytes";
	enum smr_scan_result result =
		smr_scan_zeros(scan, offset, scan->limit, cause);
	const uint8_t *bytes;

	if (result != SMR_SCAN_BAD)
		return SMR_SCAN_UNSEALED;
	result = smr_scan_bytes(scan, offset, sizeof(head), &bytes);
	if (result)
		return result;
	memcpy(head, bytes, sizeof(head));
	len = scan->headers_only ? 0 : le64toh(head[SMR_WORD_LEN]);
	if (head[SMR_WORD_LEN])
		size = smr_journal_message_size(MIN(len, scan->limit));
	result = smr_scan_zeros(scan, offset + size, scan->limit, cause);
	return result ? result : SMR_SCAN_CUT;
}

static enum smr_scan_result examine(struct smr_reader *reader,
				    struct smr_record *record)
{
	struct smr_scan *scan = &reader->scan;
	enum smr_scan_result result =
		smr_scan_head(scan, reader->offset, record);

	if (result == SMR_SCAN_UNSEALED)
		return examine_tail(scan, reader->offset);
	if (!result && smr_journal_is_message(record->kind))
		return smr_scan_payload(scan, record);
	return result;
}

static bool read_record(struct smr_reader *reader, struct smr_record *record)
{
	enum smr_scan_result result = SMR_SCAN_UNSEALED;

	if (reader->offset < reader->first_size)
		result = examine(reader, record);
	/* The writer may have finished this record meanwhile, so look again. */
	if (result == SMR_SCAN_CUT || result == SMR_SCAN_BAD) {
		if (!measure(reader))
			return false;
		result = examine(reader, record);
	}
	if (result == SMR_SCAN_BAD)
		return refuse(reader, reader->scan.cause);
	if (result)
		reader->state = result == SMR_SCAN_CUT ? SMR_READER_TORN :
							 SMR_READER_UNCLOSED;
	return !result;
}

static bool take_destination(struct smr_reader *reader,
			     const struct smr_record *record)
{
	struct smr_reader_destination *added;

	if (!is_name(record->name))
		return refuse(reader, "a destination has no valid name");
	if (reader->destination_count == reader->destination_room) {
		size_t room = 2 * reader->destination_room + 8;

		added = reallocarray(reader->destinations, room,
				     sizeof(*added));
		if (!added)
			return refuse(reader, strerror(ENOMEM));
		reader->destinations = added;
		reader->destination_room = room;
	}
	added = &reader->destinations[reader->destination_count++];
	*added = (struct smr_reader_destination){.gaps = reader->gaps};
	memcpy(added->name, record->name, sizeof(added->name));
	return true;
}

static bool take_message(struct smr_reader *reader,
			 const struct smr_journal_message *message)
{
	struct smr_reader_destination *to;

	if (message->destination >= reader->destination_count)
		return refuse(reader, "a message has an unknown destination");
	to = &reader->destinations[message->destination];
	if (message->sequence < to->next || message->sequence == UINT64_MAX ||
	    (message->sequence > to->next && to->gaps == reader->gaps))
		return refuse(reader, "a message is out of sequence");
	to->next = message->sequence + 1;
	to->gaps = reader->gaps;
	return true;
}

static bool take_end(struct smr_reader *reader, const struct smr_record *record)
{
	reader->offset = record->end;
	if (smr_scan_zeros(&reader->scan, record->end, reader->scan.limit,
			   "data follows the end mark") == SMR_SCAN_BAD)
		return refuse(reader, reader->scan.cause);
	reader->state = SMR_READER_CLOSED;
	return false;
}

static bool take(struct smr_reader *reader, const struct smr_record *record)
{
	switch (record->kind) {
	case SMR_JOURNAL_DESTINATION:
		return take_destination(reader, record);
	case SMR_JOURNAL_GAP:
		reader->gaps++;
		reader->trimmed_bytes += record->end - record->offset;
		return true;
	case SMR_JOURNAL_END:
		return take_end(reader, record);
	default:
		return take_message(reader, &record->message);
	}
}

bool smr_reader_next(struct smr_reader *reader, struct smr_record *record)
{
	while (reader->state == SMR_READER_READING &&
	       read_record(reader, record) && take(reader, record)) {
		reader->offset = record->end;
		if (smr_journal_is_message(record->kind))
			return true;
	}
	return false;
}
