/* SPDX-License-Identifier: BSD-2-Clause */
/* Frees, copies and replaces pages, with or without the file's descriptor. */
#include "pages.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "next.h"

/* Linux has it since 5.14, and refuses it harmlessly before. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static off_t offset_of(const struct range *range)
{
	return range->start - range->segment->base;
}

/* The second way is for pages that the program has locked. */
bool pages_discard(const struct range *range)
{
	return !next()->madvise(range->start, range_len(range), MADV_REMOVE) ||
	       !syscall(SYS_fallocate, segment_fd(range->segment),
			FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			offset_of(range), range_len(range));
}

static bool read_fully(int fd, char *to, off_t from, off_t end)
{
	/* One call is cheaper than a fault for each page. */
	syscall(SYS_madvise, to, end - from, MADV_POPULATE_WRITE);
	while (from < end) {
		long got = syscall(SYS_pread64, fd, to, end - from, from);

		if (got <= 0)
			return false;
		to += got;
		from += got;
	}
	return true;
}

/* Pages that were never touched stay that way, in the file and in the copy. */
static bool copy_from_file(int fd, const struct range *range, char *copy,
			   off_t *hole)
{
	off_t start = offset_of(range), end = start + (off_t) range_len(range);

	for (off_t at = start; at < end; at = *hole) {
		if (at >= *hole) {
			at = lseek(fd, at, SEEK_DATA);
			if (at < 0)
				return errno == ENXIO;
			if (at >= end)
				break;
			*hole = lseek(fd, at, SEEK_HOLE);
		}
		if (*hole < 0 ||
		    !read_fully(fd, copy + (at - start), at, MIN(*hole, end)))
			return false;
	}
	return true;
}

/* Reads through a second mapping, since the program's may forbid it. */
static bool copy_from_mapping(const struct range *range, char *copy)
{
	size_t len = range_len(range);
	long view = syscall(SYS_mremap, range->start, 0L, len, MREMAP_MAYMOVE);
	bool is_readable;

	if (view == -1)
		return false;
	is_readable = !syscall(SYS_mprotect, view, len, PROT_READ);
	if (is_readable)
		memcpy(copy, (void *) view, len);
	syscall(SYS_munmap, view, len);
	return is_readable;
}

bool pages_copy(const struct range *range, char *copy, off_t *hole)
{
	int fd = segment_fd(range->segment);
	struct range rest = *range, part;

	while (range_len(&rest)) {
		char *to = copy + (rest.start - range->start);

		if (marks_split(&rest, &part) & MARK_PRIVATE)
			continue;
		if (!(fd < 0 ? copy_from_mapping(&part, to) :
			       copy_from_file(fd, &part, to, hole)))
			return false;
	}
	return true;
}

bool pages_replace(const struct range *range, char *copy)
{
	struct range rest = *range, part;

	while (range_len(&rest)) {
		char *from = copy + (rest.start - range->start);
		unsigned mark = marks_split(&rest, &part);
		size_t len = range_len(&part);

		if (mark & MARK_PRIVATE)
			continue;
		if (syscall(SYS_mremap, from, len, len,
			    MREMAP_MAYMOVE | MREMAP_FIXED, part.start) == -1)
			return false;
		if (mark)
			syscall(SYS_mprotect, part.start, len,
				mark ^ (PROT_READ | PROT_WRITE));
	}
	return true;
}

/* Moving the copy unmaps it, so only what is left of it may be unmapped. */
static bool make_part_private(const struct range *part)
{
	char *copy = map_blank(range_len(part));

	if (!copy)
		return false;
	if (pages_copy(part, copy, &(off_t){0})) {
		/* This loses no shared page, but tells the memory hooks. */
		next()->madvise(part->start, range_len(part), MADV_DONTNEED);
		if (pages_replace(part, copy)) {
			marks_set(part, MARK_PRIVATE, MARK_PRIVATE);
			return true;
		}
	}
	syscall(SYS_munmap, copy, range_len(part));
	return false;
}

bool pages_make_private(const struct range *range)
{
	struct range rest = *range, part;

	while (range_len(&rest))
		if (!(marks_split(&rest, &part) & MARK_PRIVATE) &&
		    !make_part_private(&part))
			return false;
	return true;
}
