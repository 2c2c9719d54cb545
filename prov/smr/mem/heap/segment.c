/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/heap/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/huge.h"
#include "mem/heap/headroom.h"
#include "util/fork_mutex.h"

#define SEARCH_TRIES 3
#define LABEL "smr-heap"
#define HUGE_BITS(flags) ((unsigned) ((flags) >> FI_SMR_HUGE_SHIFT) & 63)

DEFINE_FORK_MUTEX(table)

/* Changes under the lock, which orders it: every access is relaxed. */
_Atomic size_t smr_segment_count;

/* Where a segment lies. Its words are relaxed, and the version orders them. */
struct extent {
	_Atomic uintptr_t start;
	_Atomic uintptr_t end;
};

/*
 * A copy of the table's ranges that every long send searches, without the lock.
 * The version is odd during a change. The array never moves.
 */
static struct {
	_Atomic unsigned version;
	_Atomic size_t count;
	struct extent *_Atomic extents;
} shadow;

static struct {
	struct smr_segment **by_address;
	size_t capacity;
	_Atomic uint64_t *segment_table; /* never unmapped: peers use it */
	int segment_table_fd;
	uint32_t first_vacancy; /* no slot before it is free */
	uint64_t last_serial;
} table;

static size_t count(void)
{
	return atomic_load_explicit(&smr_segment_count, memory_order_relaxed);
}

static void set_count(size_t value)
{
	atomic_store_explicit(&smr_segment_count, value, memory_order_relaxed);
}

static void start_over_in_child(void)
{
	for (size_t i = 0; i < count(); i++)
		free(table.by_address[i]);
	free(table.by_address);
	memset(&table, 0, sizeof(table));
	/* Relaxed: the child has one thread. */
	atomic_store_explicit(&shadow.count, 0, memory_order_relaxed);
	set_count(0);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_over_in_child);
}

/* Sets aside len bytes of address space at a multiple of align. */
static char *reserve(size_t len, size_t align)
{
	char *area = mmap(NULL, len + align, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t lead = -(uintptr_t) area & (align - 1);

	if (area == MAP_FAILED)
		return NULL;
	if (lead)
		munmap(area, lead);
	munmap(area + lead + len, align - lead);
	return area + lead;
}

int smr_map_unforked(int fd, size_t len, size_t align, bool writable, void **at)
{
	size_t page = smr_file_page_size(fd);
	char *place = reserve(len, MAX(align, page));
	int err = 0;

	if (!place)
		return -ENOMEM;
	smr_fd_hold_forks();
	if (mmap(place, len, PROT_READ | (writable ? PROT_WRITE : 0),
		 MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED ||
	    madvise(place, len, MADV_DONTFORK)) {
		err = -errno;
		munmap(place, len);
	}
	smr_fd_allow_forks();
	if (!err)
		*at = place;
	return err;
}

/* Opening a descriptor takes fd.c's lock, so do it outside the table's. */
static int open_segment_table(void)
{
	void *segment_table;
	bool wanted;
	int fd, err;

	table_lock();
	wanted = !table.segment_table;
	table_unlock();
	if (!wanted)
		return 0;
	fd = smr_memfd_create("smr-census", SMR_SEGMENT_TABLE_SIZE);
	err = fd < 0 ? fd :
		       smr_map_unforked(fd, SMR_SEGMENT_TABLE_SIZE, 0, true,
					&segment_table);
	if (!err) {
		table_lock();
		wanted = !table.segment_table;
		if (wanted) {
			table.segment_table = segment_table;
			table.segment_table_fd = fd;
		}
		table_unlock();
		if (wanted)
			return 0;
		munmap(segment_table, SMR_SEGMENT_TABLE_SIZE);
	}
	smr_fd_close(fd);
	return err;
}

int smr_segment_table_fd(void)
{
	return table.segment_table_fd;
}

/* How many segments start at or before the address. */
static size_t rank_of(const void *addr)
{
	size_t low = 0, high = count();

	while (low < high) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t) table.by_address[middle]->base <=
		    (uintptr_t) addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct smr_segment *find(const void *addr, size_t len)
{
	size_t rank = rank_of(addr), offset;
	struct smr_segment *segment;

	if (!rank)
		return NULL;
	segment = table.by_address[rank - 1];
	offset = (uintptr_t) addr - (uintptr_t) segment->base;
	return offset < segment->len && len <= segment->len - offset ? segment :
								       NULL;
}

static void set_segment_table(uint32_t slot, uint64_t serial)
{
	/* Release, to a peer's is_current(). */
	atomic_store_explicit(&table.segment_table[slot], serial,
			      memory_order_release);
}

static struct extent *shadow_extents(void)
{
	/* Acquire, from create_shadow(). */
	return atomic_load_explicit(&shadow.extents, memory_order_acquire);
}

static bool create_shadow(void)
{
	if (!shadow_extents())
		/* Release, to shadow_extents(). */
		atomic_store_explicit(
			&shadow.extents,
			calloc(SMR_SEGMENTS_MAX, sizeof(struct extent)),
			memory_order_release);
	return shadow_extents();
}

/* Copies the table from a rank on. */
static void update_shadow(size_t from)
{
	struct extent *extents = shadow_extents();

	/* The fence, with that of smr_segments_cover(), orders it. */
	atomic_fetch_add_explicit(&shadow.version, 1, memory_order_relaxed);
	release_fence();
	for (size_t i = from; i < count(); i++) {
		const struct smr_segment *segment = table.by_address[i];
		uintptr_t start = (uintptr_t) segment->base;

		atomic_store_explicit(&extents[i].start, start,
				      memory_order_relaxed);
		/* Only the library knows which of its pages peers can map. */
		atomic_store_explicit(
			&extents[i].end,
			segment->is_preloaded ? start : start + segment->len,
			memory_order_relaxed);
	}
	atomic_store_explicit(&shadow.count, count(), memory_order_relaxed);
	/* Release, to the first load of smr_segments_cover(). */
	atomic_fetch_add_explicit(&shadow.version, 1, memory_order_release);
}

static int enter(struct smr_segment *segment)
{
	size_t rank = rank_of(segment->base);
	struct smr_segment **all = table.by_address;

	if (count() == SMR_SEGMENTS_MAX || !create_shadow())
		return -ENOMEM;
	if (count() == table.capacity) {
		all = reallocarray(all, 2 * count() + 8, sizeof(void *));
		if (!all)
			return -ENOMEM;
		table.by_address = all;
		table.capacity = 2 * count() + 8;
	}
	memmove(all + rank + 1, all + rank, (count() - rank) * sizeof(void *));
	all[rank] = segment;
	set_count(count() + 1);
	update_shadow(rank);
	/* Relaxed: only we write it. */
	while (atomic_load_explicit(&table.segment_table[table.first_vacancy],
				    memory_order_relaxed))
		table.first_vacancy++;
	segment->slot = table.first_vacancy;
	segment->serial = ++table.last_serial;
	set_segment_table(segment->slot, segment->serial);
	return 0;
}

static void withdraw(struct smr_segment *segment)
{
	size_t rank = rank_of(segment->base);

	memmove(table.by_address + rank - 1, table.by_address + rank,
		(count() - rank) * sizeof(void *));
	set_count(count() - 1);
	update_shadow(rank - 1);
	set_segment_table(segment->slot, 0);
	table.first_vacancy = MIN(table.first_vacancy, segment->slot);
}

static void destroy(struct smr_segment *segment)
{
	if (segment->base && !segment->is_preloaded)
		munmap(segment->base, segment->len);
	smr_fd_close(segment->fd);
	free(segment);
}

int smr_segment_adopt(int fd, size_t len, size_t align, uint64_t flags,
		      struct smr_segment **adopted)
{
	struct smr_segment *segment = calloc(1, sizeof(*segment));
	void *base = NULL;
	int err;

	if (!segment) {
		smr_fd_close(fd);
		return -ENOMEM;
	}
	segment->fd = fd;
	segment->refs = 1;
	segment->page_size = smr_file_page_size(fd);
	segment->len = align_up(len, segment->page_size);
	segment->flags =
		flags & (FI_SMR_SHARED | FI_SMR_READ_ONLY | FI_SMR_UNSEALED);
	if (segment->page_size > (size_t) getpagesize())
		segment->flags |= FI_SMR_HUGE;
	err = open_segment_table();
	if (!err)
		err = smr_map_unforked(fd, segment->len, align,
				       !(flags & FI_SMR_READ_ONLY), &base);
	segment->base = base;
	if (!err) {
		table_lock();
		err = enter(segment);
		table_unlock();
	}
	if (err)
		destroy(segment);
	else
		*adopted = segment;
	return err;
}

int smr_segment_create(size_t len, size_t align, uint64_t flags,
		       struct smr_segment **segment)
{
	int fd = -1;

	if (flags & FI_SMR_HUGE)
		fd = smr_huge_create(LABEL, HUGE_BITS(flags), &len);
	if (fd < 0)
		fd = smr_memfd_create(LABEL, len);
	return fd < 0 ? fd : smr_segment_adopt(fd, len, align, flags, segment);
}

static struct smr_segment *hold(const void *addr, size_t len)
{
	struct smr_segment *segment;

	if (!count())
		return NULL;
	table_lock();
	segment = find(addr, len);
	if (segment)
		segment->refs++;
	table_unlock();
	return segment;
}

static bool preload_has(const void *addr, size_t len)
{
	return &smr_preload_v1 && smr_preload_v1.has(addr, len);
}

/* The segment's own reference is never released, as it lasts for good. */
static void enter_preloaded(const void *addr)
{
	struct smr_segment *segment = calloc(1, sizeof(*segment));
	struct iovec extent;
	bool is_entered;
	int fd;

	if (!segment)
		return;
	fd = SMR_FD_OPEN(smr_preload_v1.open(addr, &extent));
	*segment = (struct smr_segment){.base = extent.iov_base,
					.len = extent.iov_len,
					.page_size = (size_t) getpagesize(),
					.fd = fd,
					.refs = 1,
					.is_preloaded = true};
	is_entered = fd >= 0 && !open_segment_table();
	if (is_entered) {
		table_lock();
		is_entered = !find(addr, 0) && !enter(segment);
		table_unlock();
	}
	if (!is_entered)
		destroy(segment);
}

struct smr_segment *smr_segment_hold(const void *addr, size_t len)
{
	struct smr_segment *segment = hold(addr, len);

	if (preload_has(addr, len)) {
		if (segment)
			return segment;
		enter_preloaded(addr);
		return hold(addr, len);
	}
	if (!segment || !segment->is_preloaded)
		return segment;
	smr_segment_release(segment);
	return NULL;
}

void smr_segment_release(struct smr_segment *segment)
{
	bool last;

	if (!segment)
		return;
	table_lock();
	last = !--segment->refs;
	if (last)
		withdraw(segment);
	table_unlock();
	if (!last)
		return;
	/* Free the pages now: a stopped peer's mapping would keep them. */
	if (!(segment->flags & FI_SMR_SHARED))
		smr_segment_decommit(segment, segment->base, segment->len);
	destroy(segment);
}

static bool shadow_has(struct extent *extents, const struct iovec *piece)
{
	uintptr_t start = (uintptr_t) piece->iov_base;
	size_t low = 0;
	size_t high = atomic_load_explicit(&shadow.count, memory_order_relaxed);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (atomic_load_explicit(&extents[middle].start,
					 memory_order_relaxed) <= start)
			low = middle + 1;
		else
			high = middle;
	}
	return low && start + piece->iov_len <=
			      atomic_load_explicit(&extents[low - 1].end,
						   memory_order_relaxed);
}

/* May say no while another thread keeps changing the table, which is safe. */
bool smr_segments_cover(const struct iov_list *list)
{
	struct extent *extents = shadow_extents();

	for (int tries = 0; tries < SEARCH_TRIES; tries++) {
		/* Acquire, from update_shadow(). */
		unsigned version = atomic_load_explicit(&shadow.version,
							memory_order_acquire);
		bool covered = true;

		for (size_t i = 0; i < list->count && covered; i++)
			covered =
				!list->iov[i].iov_len ||
				preload_has(list->iov[i].iov_base,
					    list->iov[i].iov_len) ||
				(extents && shadow_has(extents, &list->iov[i]));
		acquire_fence();
		if (!(version % 2) &&
		    version == atomic_load_explicit(&shadow.version,
						    memory_order_relaxed))
			return covered;
	}
	return false;
}

/* Huge pages are never decommitted: the kernel may have none to give back. */
int smr_segment_commit(struct smr_segment *segment, char *at, size_t len)
{
	if (segment->flags & FI_SMR_HUGE)
		return 0;
	if (!smr_headroom_allows(len))
		return -ENOMEM;
	return smr_memfd_commit(segment->fd, at - segment->base, len);
}

void smr_segment_decommit(struct smr_segment *segment, char *at, size_t len)
{
	if (!(segment->flags & FI_SMR_HUGE))
		smr_memfd_decommit(segment->fd, at - segment->base, len);
}

void smr_segments_count(struct fi_smr_heap_stats *stats)
{
	table_lock();
	stats->segments = count();
	stats->segment_bytes = stats->huge_bytes = 0;
	for (size_t i = 0; i < count(); i++) {
		const struct smr_segment *segment = table.by_address[i];

		stats->segment_bytes += segment->len;
		if (segment->flags & FI_SMR_HUGE)
			stats->huge_bytes += segment->len;
	}
	table_unlock();
}
