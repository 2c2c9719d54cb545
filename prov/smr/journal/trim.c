/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stretch of unwanted records becomes one gap record, by a write that a kill
 * cannot split. Only then are its pages punched out. No offset ever moves.
 */
#include "journal/trim.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fault.h"
#include "base/fd.h"
#include "journal/checksum.h"
#include "util/cancel.h"

/* Far more than two of the largest pages hold, so that every step advances. */
#define STEP_RECORDS 8192

struct stretch {
	uint64_t start;
	uint64_t end;
	uint64_t freed; /* by the gaps that it takes in */
};

static uint64_t hole_start(const struct smr_writer *writer, uint64_t start)
{
	return align_up(start + SMR_JOURNAL_COMMON_HEAD, writer->page_size);
}

static uint64_t hole_size(const struct smr_writer *writer, uint64_t start,
			  uint64_t end)
{
	start = hole_start(writer, start);
	end -= end % writer->page_size;
	return end > start ? end - start : 0;
}

static void move_out_of(const struct stretch *stretch, uint64_t *offset)
{
	if (*offset > stretch->start && *offset < stretch->end)
		*offset = stretch->start;
}

/*
 * Moves a destination's next trim back to a stretch that reaches it. A new gap
 * would leave the page between the two allocated for good.
 */
static void bequeath(const struct stretch *stretch,
		     struct smr_destination *successor)
{
	if (successor->kept_at > stretch->start &&
	    successor->kept_at <= stretch->end)
		successor->kept_at = stretch->start;
}

static int make_gap(struct smr_writer *writer, const struct stretch *stretch)
{
	uint64_t size = hole_size(writer, stretch->start, stretch->end);
	uint64_t head[SMR_WORDS_COMMON] = {
		htole64(SMR_JOURNAL_GAP),
		htole64(stretch->end - stretch->start - sizeof(head))};
	DEFER_CANCEL();
	int fd = smr_fd_own(writer->scan.fd);

	if (size == stretch->freed)
		return 0;
	head[SMR_WORD_SEAL] = smr_checksum_seal(head, sizeof(head));
	if (pwrite(fd, head, sizeof(head), (off_t) stretch->start) < 0)
		return -errno;
	smr_scan_forget(&writer->scan);
	for (uint32_t i = 0; i < writer->destination_count; i++) {
		move_out_of(stretch, &writer->destinations[i]->kept_at);
		move_out_of(stretch, &writer->destinations[i]->reading_at);
	}
	SMR_FAULT("gap-written");
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t) hole_start(writer, stretch->start), (off_t) size))
		return -errno;
	writer->freed += size - stretch->freed;
	return 0;
}

/* NULL unless it is a message. */
static struct smr_destination *destination_of(const struct smr_writer *writer,
					      const struct smr_record *record)
{
	return smr_journal_is_message(record->kind) &&
			       record->message.destination <
				       writer->destination_count ?
		       writer->destinations[record->message.destination] :
		       NULL;
}

static bool is_unwanted(const struct smr_writer *writer,
			const struct smr_record *record)
{
	const struct smr_destination *to = destination_of(writer, record);

	return to ? record->message.sequence < to->kept :
		    record->kind == SMR_JOURNAL_GAP;
}

int smr_writer_trim(struct smr_writer *writer,
		    struct smr_destination *destination)
{
	struct stretch stretch = {destination->kept_at, destination->kept_at,
				  0};
	unsigned left = STEP_RECORDS;
	struct smr_destination *needy;
	struct smr_record record;
	int err;

	for (; left && stretch.end < writer->end; left--) {
		if (smr_scan_head(smr_writer_scan(writer), stretch.end,
				  &record))
			return -EIO;
		if (is_unwanted(writer, &record)) {
			stretch.end = record.end;
			if (record.kind == SMR_JOURNAL_GAP)
				stretch.freed += hole_size(
					writer, record.offset, record.end);
			continue;
		}
		needy = destination_of(writer, &record);
		if (needy == destination)
			break;
		if (needy)
			bequeath(&stretch, needy);
		err = make_gap(writer, &stretch);
		if (err)
			return err;
		stretch = (struct stretch){record.end, record.end, 0};
	}
	/* The next step starts with this stretch, to extend it. */
	destination->kept_at = stretch.start;
	for (uint32_t i = 0; i < writer->destination_count; i++)
		bequeath(&stretch, writer->destinations[i]);
	err = make_gap(writer, &stretch);
	return err || left ? err : -EAGAIN;
}
