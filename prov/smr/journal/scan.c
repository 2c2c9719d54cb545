/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/scan.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "journal/checksum.h"
#include "util/cancel.h"

static enum smr_scan_result refuse(struct smr_scan *scan, const char *cause)
{
	scan->cause = cause;
	return SMR_SCAN_BAD;
}

static enum smr_scan_result fill(struct smr_scan *scan, uint64_t offset,
				 size_t needed)
{
	DEFER_CANCEL();
	size_t most = MIN(SMR_SCAN_BUFFER, scan->limit - offset);
	int fd = scan->check_fd ? scan->check_fd(scan->fd) : scan->fd;

	scan->buffered_at = offset;
	scan->buffered = 0;
	while (scan->buffered < needed) {
		ssize_t got = pread(fd, scan->buffer + scan->buffered,
				    most - scan->buffered,
				    (off_t) (offset + scan->buffered));

		if (!got)
			return SMR_SCAN_CUT;
		if (got > 0)
			scan->buffered += got;
		else if (errno != EINTR)
			return refuse(scan, strerror(errno));
	}
	return SMR_SCAN_GOOD;
}

enum smr_scan_result smr_scan_bytes(struct smr_scan *scan, uint64_t offset,
				    size_t len, const uint8_t **bytes)
{
	enum smr_scan_result result = SMR_SCAN_GOOD;

	if (offset > scan->limit || len > scan->limit - offset)
		return SMR_SCAN_CUT;
	if (offset < scan->buffered_at ||
	    offset + len > scan->buffered_at + scan->buffered)
		result = fill(scan, offset, len);
	*bytes = scan->buffer + (offset - scan->buffered_at);
	return result;
}

enum smr_scan_result smr_scan_zeros(struct smr_scan *scan, uint64_t offset,
				    uint64_t end, const char *cause)
{
	while (offset < end) {
		size_t len = MIN(end - offset, SMR_SCAN_BUFFER);
		const uint8_t *bytes;
		enum smr_scan_result result =
			smr_scan_bytes(scan, offset, len, &bytes);

		if (result)
			return result;
		if (bytes[0] || memcmp(bytes, bytes + 1, len - 1) != 0)
			return refuse(scan, cause);
		offset += len;
	}
	return SMR_SCAN_GOOD;
}

static size_t head_size(uint8_t kind)
{
	if (smr_journal_is_message(kind))
		return SMR_JOURNAL_MESSAGE_HEAD;
	return kind == SMR_JOURNAL_DESTINATION ? SMR_JOURNAL_LONGEST_HEAD :
						 SMR_JOURNAL_COMMON_HEAD;
}

/* Leaves the head as stored, less its checksum. */
static enum smr_scan_result read_head(struct smr_scan *scan, uint64_t offset,
				      uint64_t *head)
{
	const uint8_t *bytes;
	enum smr_scan_result result =
		smr_scan_bytes(scan, offset, sizeof(*head), &bytes);
	uint64_t seal;
	size_t size;

	if (result)
		return result;
	memcpy(&seal, bytes, sizeof(seal));
	if (!seal)
		return SMR_SCAN_UNSEALED;
	if (!bytes[0] || bytes[0] > SMR_JOURNAL_END)
		return refuse(scan, "a record is of no known kind");
	size = head_size(bytes[0]);
	result = smr_scan_bytes(scan, offset, size, &bytes);
	if (result)
		return result;
	memcpy(head, bytes, size);
	head[SMR_WORD_SEAL] = seal & htole64(UINT32_MAX);
	if (smr_checksum_seal(head, size) != seal)
		return refuse(scan, "a record's head has a wrong checksum");
	return SMR_SCAN_GOOD;
}

static void decode_message(const uint64_t *head, struct smr_record *record)
{
	uint64_t route = le64toh(head[SMR_WORD_ROUTE]);

	record->message = (struct smr_journal_message){
		.kind = record->kind,
		.flags = (uint8_t) (le64toh(head[SMR_WORD_SEAL]) >> 8),
		.destination = (uint32_t) route,
		.sequence = le64toh(head[SMR_WORD_SEQUENCE]),
		.time = le64toh(head[SMR_WORD_TIME]),
		.tag = le64toh(head[SMR_WORD_TAG]),
		.data = le64toh(head[SMR_WORD_DATA]),
		.len = le64toh(head[SMR_WORD_LEN]),
	};
	record->checksum = (uint32_t) (route >> 32);
}

static bool is_well_formed(uint8_t kind, uint64_t flags, uint64_t len)
{
	if (len > INT64_MAX)
		return false;
	if (smr_journal_is_message(kind))
		return !(flags & ~(uint64_t) SMR_JOURNAL_CQ_DATA);
	return !flags &&
	       !(kind == SMR_JOURNAL_GAP ? len % SMR_JOURNAL_ALIGN : len);
}

enum smr_scan_result smr_scan_head(struct smr_scan *scan, uint64_t offset,
				   struct smr_record *record)
{
	uint64_t head[SMR_WORDS_DESTINATION] = {0}, len, size;
	enum smr_scan_result result = read_head(scan, offset, head);

	if (result)
		return result;
	record->offset = offset;
	record->kind = (uint8_t) le64toh(head[SMR_WORD_SEAL]);
	len = le64toh(head[SMR_WORD_LEN]);
	if (!is_well_formed(record->kind, le64toh(head[SMR_WORD_SEAL]) >> 8,
			    len))
		return refuse(scan, "a record has impossible flags or length");
	size = head_size(record->kind) + len;
	if (smr_journal_is_message(record->kind)) {
		decode_message(head, record);
		record->stored = scan->headers_only ? 0 : len;
		size = smr_journal_message_size(record->stored);
	} else if (record->kind == SMR_JOURNAL_DESTINATION) {
		memcpy(record->name, &head[SMR_WORDS_COMMON],
		       sizeof(record->name));
	}
	record->end = offset + size;
	return size > scan->limit - offset ? SMR_SCAN_CUT : SMR_SCAN_GOOD;
}

enum smr_scan_result smr_scan_payload(struct smr_scan *scan,
				      const struct smr_record *record)
{
	uint64_t at = smr_record_payload(record), end = at + record->stored;
	uint32_t sum = 0;

	while (at < end) {
		size_t len = MIN(end - at, SMR_SCAN_BUFFER);
		const uint8_t *bytes;
		enum smr_scan_result result =
			smr_scan_bytes(scan, at, len, &bytes);

		if (result)
			return result;
		sum = smr_checksum(sum, bytes, len);
		at += len;
	}
	if (sum != record->checksum)
		return refuse(scan, "a record's payload has a wrong checksum");
	return smr_scan_zeros(scan, end, record->end,
			      "a record's padding is not zero");
}
