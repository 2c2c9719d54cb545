/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_READER_H
#define SMR_JOURNAL_READER_H

/* Reads a whole journal in order, and trusts none of it. It may be growing. */

#include "journal/scan.h"

enum smr_reader_state {
	SMR_READER_READING,
	SMR_READER_CLOSED,   /* it ended with its writer's mark */
	SMR_READER_UNCLOSED, /* between records, without the mark */
	SMR_READER_TORN,     /* inside the record at the offset */
	SMR_READER_REFUSED,  /* at the offset, for the cause */
};

struct smr_reader_destination {
	char name[SMR_JOURNAL_NAME_SIZE];
	uint64_t next; /* sequence number */
	uint64_t gaps; /* that came before its last message */
};

struct smr_reader {
	enum smr_reader_state state;
	uint64_t offset;
	char cause[128];

	char name[SMR_JOURNAL_NAME_SIZE];
	uint64_t incarnation;
	struct smr_reader_destination *destinations;
	size_t destination_count;
	size_t destination_room;
	uint64_t gaps;
	uint64_t trimmed_bytes;

	uint64_t first_size;
	struct smr_scan scan;
};

/* Check the state afterwards. The descriptor stays the caller's. */
void smr_reader_init(struct smr_reader *reader, int fd);
void smr_reader_destroy(struct smr_reader *reader);

/* Gives the next message, checked. After false, the state says why. */
bool smr_reader_next(struct smr_reader *reader, struct smr_record *record);

#endif
