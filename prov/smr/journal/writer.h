/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_WRITER_H
#define SMR_JOURNAL_WRITER_H

/*
 * Appends to a journal through a mapped window. What has been stored there is
 * the kernel's to keep, so it survives a kill. Errors are negative errnos; the
 * writer's own size limit gives -EOVERFLOW.
 */

#include "journal/scan.h"
#include "mem/iov.h"

struct smr_writer_attr {
	const char *path; /* which must not exist */
	const char *name; /* SMR_JOURNAL_NAME_SIZE bytes */
	uint64_t incarnation;
	uint64_t limit; /* on disk space; 0 for none */
	bool headers_only;
};

/* The offsets are those of records, and trimming keeps them so. */
struct smr_destination {
	uint32_t number;
	uint64_t next;	     /* sequence number */
	uint64_t kept;	     /* messages before this one may be trimmed */
	uint64_t kept_at;    /* kept messages start at or after here */
	uint64_t reading_at; /* where replay reads next */
};

struct smr_writer {
	uint8_t *window;
	uint64_t window_at;
	uint64_t window_end;
	uint64_t end; /* of the last record */
	uint64_t limit;
	uint64_t freed; /* by trimming */
	uint64_t time;
	uint64_t time_read_at; /* on the cycle counter */
	size_t page_size;
	bool on_tmpfs;
	struct smr_destination **destinations;
	uint32_t destination_count;
	struct smr_scan scan; /* has the descriptor */
};

/* Leaves no file behind if it fails. */
int smr_writer_open(struct smr_writer *writer,
		    const struct smr_writer_attr *attr);
void smr_writer_close(struct smr_writer *writer);

/* The destination must stay where it is until the writer closes. */
int smr_writer_declare(struct smr_writer *writer,
		       struct smr_destination *destination, const char *name);

int smr_writer_slide(struct smr_writer *writer, uint64_t size);

/* Room for the end mark is always kept, so that closing cannot fail. */
static inline int smr_writer_reserve(struct smr_writer *writer, uint64_t size)
{
	size += SMR_JOURNAL_COMMON_HEAD;
	if (likely(size <= writer->window_end - writer->end))
		return 0;
	return smr_writer_slide(writer, size);
}

static inline int smr_writer_reserve_message(struct smr_writer *writer,
					     size_t len)
{
	return smr_writer_reserve(
		writer,
		smr_journal_message_size(writer->scan.headers_only ? 0 : len));
}

/*
 * Records a message for which there is room. Of its description, only the
 * kind, flags, tag and data are used.
 */
void smr_writer_append(struct smr_writer *writer, struct smr_destination *to,
		       const struct smr_journal_message *message,
		       const struct iov_list *payload);

/* A scan of all that has been written. */
static inline struct smr_scan *smr_writer_scan(struct smr_writer *writer)
{
	writer->scan.limit = writer->end;
	return &writer->scan;
}

#endif
