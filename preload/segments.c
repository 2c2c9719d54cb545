/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes and finds the segments of segments.h, and shows them to the plugin. */
#include "segments.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/heap/preload.h"
#include "next.h"

#define FIRST_LEN ((size_t) 64 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)

unsigned page_shift;

static struct segment segments[SEGMENTS_MAX];
static _Atomic size_t segment_count;

static size_t count(void)
{
	/* Acquire, from segment_create(). */
	return atomic_load_explicit(&segment_count, memory_order_acquire);
}

struct segment *segment_at(size_t index)
{
	return index < count() ? &segments[index] : NULL;
}

struct segment *segment_of(const void *addr)
{
	for (size_t i = count(); i--;)
		if ((uintptr_t) addr - (uintptr_t) segments[i].base <
		    segments[i].len)
			return &segments[i];
	return NULL;
}

void *map_blank(size_t len)
{
	long at = syscall(SYS_mmap, NULL, len, READ_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);

	return at == -1 ? NULL : (void *) at;
}

/* A program with stdio closed may still print, so the descriptor is above 2. */
static int create_file(struct segment *segment)
{
	struct rlimit limit;
	struct stat status;
	int fd;

	/* Beyond the limit, ftruncate would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || segment->len > limit.rlim_cur)
		return -1;
	fd = memfd_create("smr-malloc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && fd <= STDERR_FILENO) {
		int low = fd;

		fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		syscall(SYS_close, low);
	}
	if (fd < 0)
		return -1;
	if (ftruncate(fd, (off_t) segment->len) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) || fstat(fd, &status)) {
		syscall(SYS_close, fd);
		return -1;
	}
	segment->device = status.st_dev;
	segment->inode = status.st_ino;
	return fd;
}

/*
 * No child may share the pages: fork.c gives it a copy. The kernel grants huge
 * pages if its shmem_enabled setting allows, and then aligns the mapping.
 */
static bool advise(char *start, size_t len)
{
	syscall(SYS_madvise, start, len, MADV_HUGEPAGE);
	return !syscall(SYS_madvise, start, len, MADV_DONTFORK);
}

static char *map_file(int fd, size_t len)
{
	long at = syscall(SYS_mmap, NULL, len, READ_WRITE, MAP_SHARED, fd, 0L);

	if (at == -1)
		return NULL;
	if (advise((char *) at, len))
		return (char *) at;
	syscall(SYS_munmap, at, len);
	return NULL;
}

static size_t next_len(size_t wanted)
{
	size_t len = FIRST_LEN, total = 0;

	for (size_t i = 0; i < count(); i++)
		total += segments[i].is_inherited ? 0 : segments[i].len;
	while (len < MAX(wanted, total))
		len *= 2;
	return len;
}

struct segment *segment_create(size_t len, size_t run_size)
{
	struct segment *segment = &segments[count()];
	size_t pages;

	if (count() == SEGMENTS_MAX)
		return NULL;
	*segment = (struct segment){.len = next_len(len)};
	pages = segment->len >> page_shift;
	segment->fd = create_file(segment);
	if (segment->fd < 0)
		return NULL;
	segment->runs = map_blank(pages * (run_size + 1));
	if (segment->runs)
		segment->base = map_file(segment->fd, segment->len);
	if (!segment->base) {
		if (segment->runs)
			syscall(SYS_munmap, segment->runs,
				pages * (run_size + 1));
		syscall(SYS_close, segment->fd);
		return NULL;
	}
	/* The records are touched sparsely, and huge pages would fill gaps. */
	syscall(SYS_madvise, segment->runs, pages * (run_size + 1),
		MADV_NOHUGEPAGE);
	segment->marks = (void *) ((char *) segment->runs + pages * run_size);
	/* Release, to count(). */
	atomic_fetch_add_explicit(&segment_count, 1, memory_order_release);
	return segment;
}

static bool is_file_of(const struct segment *segment, int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_dev == segment->device &&
	       status.st_ino == segment->inode;
}

int segment_fd(struct segment *segment)
{
	if (is_file_of(segment, segment->fd))
		return segment->fd;
	atomic_store_explicit(&segment->is_closed, true, memory_order_relaxed);
	return -1;
}

bool segment_remap(const struct range *range)
{
	int fd = segment_fd(range->segment);

	if (fd < 0 ||
	    next()->mmap(range->start, range_len(range), READ_WRITE,
			 MAP_SHARED | MAP_FIXED, fd,
			 range->start - range->segment->base) == MAP_FAILED ||
	    !advise(range->start, range_len(range)))
		return false;
	marks_set(range, MARK_PROTECTION | MARK_PRIVATE, 0);
	return true;
}

/* Marks are relaxed: a program orders its own changes and uses of a page. */
static unsigned mark_of(const struct segment *segment, const char *page)
{
	return atomic_load_explicit(&segment->marks[page_index(segment, page)],
				    memory_order_relaxed);
}

static bool has_marks(const struct segment *segment)
{
	return atomic_load_explicit(&segment->has_marks, memory_order_relaxed);
}

void marks_set(const struct range *range, unsigned mask, unsigned bits)
{
	struct segment *segment = range->segment;

	atomic_store_explicit(&segment->has_marks, true, memory_order_relaxed);
	for (char *page = range->start; page < range->end; page += page_size())
		atomic_store_explicit(
			&segment->marks[page_index(segment, page)],
			(mark_of(segment, page) & ~mask) | bits,
			memory_order_relaxed);
}

bool marks_any(const struct range *range, unsigned mask)
{
	if (likely(!has_marks(range->segment)))
		return false;
	for (char *page = range->start; page < range->end; page += page_size())
		if (mark_of(range->segment, page) & mask)
			return true;
	return false;
}

unsigned marks_split(struct range *rest, struct range *first)
{
	unsigned mark = mark_of(rest->segment, rest->start);

	*first = *rest;
	if (has_marks(rest->segment)) {
		first->end = rest->start + page_size();
		while (first->end < rest->end &&
		       mark_of(rest->segment, first->end) == mark)
			first->end += page_size();
	}
	rest->start = first->end;
	return mark;
}

/* Whether the bytes are in one segment, and none of their pages is private. */
static bool owns(const void *addr, size_t len)
{
	struct segment *segment = segment_of(addr);
	char *start = (char *) addr;

	return segment && !segment->is_inherited &&
	       len <= (size_t) (segment->base + segment->len - start) &&
	       !marks_any(
		       &(struct range){segment,
				       start - (uintptr_t) start % page_size(),
				       start + len},
		       MARK_PRIVATE);
}

static bool has(const void *addr, size_t len)
{
	return owns(addr, len) &&
	       !atomic_load_explicit(&segment_of(addr)->is_closed,
				     memory_order_relaxed);
}

static int open_segment(const void *addr, struct iovec *extent)
{
	struct segment *segment = segment_of(addr);

	*extent = (struct iovec){segment->base, segment->len};
	return fcntl(segment_fd(segment), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

const struct smr_preload smr_preload_v1 = {
	.has = has,
	.open = open_segment,
	.owns = owns,
};
