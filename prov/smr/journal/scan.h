/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_SCAN_H
#define SMR_JOURNAL_SCAN_H

/*
 * Decodes and checks single records. It reads through one buffer and maps
 * nothing, so no file can make it grow or raise SIGBUS.
 */

#include <stddef.h>

#include "journal/format.h"

#define SMR_SCAN_BUFFER ((size_t) 64 * 1024)

enum smr_scan_result {
	SMR_SCAN_GOOD,
	SMR_SCAN_UNSEALED, /* no record was finished here */
	SMR_SCAN_CUT,	   /* the file ends too soon */
	SMR_SCAN_BAD,	   /* for the scan's cause */
};

struct smr_scan {
	int fd;
	int (*check_fd)(int fd); /* NULL, or gives -1 once fd has been lost */
	bool headers_only;
	uint64_t limit; /* no byte from here on is read */
	const char *cause;
	uint64_t buffered_at;
	size_t buffered;
	uint8_t buffer[SMR_SCAN_BUFFER];
};

struct smr_record {
	uint64_t offset;
	uint64_t end;
	uint8_t kind;
	struct smr_journal_message message;
	uint64_t stored; /* bytes of its payload that the file has */
	uint32_t checksum;
	char name[SMR_JOURNAL_NAME_SIZE]; /* of a destination */
};

static inline uint64_t smr_record_payload(const struct smr_record *record)
{
	return record->offset + SMR_JOURNAL_MESSAGE_HEAD;
}

/* For when the file may have changed. */
static inline void smr_scan_forget(struct smr_scan *scan)
{
	scan->buffered = 0;
}

/* Points to at most SMR_SCAN_BUFFER bytes, until the next call on the scan. */
enum smr_scan_result smr_scan_bytes(struct smr_scan *scan, uint64_t offset,
				    size_t len, const uint8_t **bytes);

/* Whether the bytes from offset to end are all zero. */
enum smr_scan_result smr_scan_zeros(struct smr_scan *scan, uint64_t offset,
				    uint64_t end, const char *cause);

enum smr_scan_result smr_scan_head(struct smr_scan *scan, uint64_t offset,
				   struct smr_record *record);
enum smr_scan_result smr_scan_payload(struct smr_scan *scan,
				      const struct smr_record *record);

#endif
