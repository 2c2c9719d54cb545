/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A run is in one of three states, and free neighbours in the same one merge:
 *
 *	CLEAN --alloc--> USED --free--> DIRTY --discard--> CLEAN
 *	                   ^------alloc-----'
 *
 * A clean run has no pages and reads as zeros. A dirty one keeps its pages, so
 * that a loop of malloc and free makes no system call and takes no fault. Once
 * the dirty runs exceed an allowance, the oldest are discarded. The allowance
 * grows whenever discarded memory turns out to be needed again.
 */
#include "runs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "next.h"
#include "pages.h"
#include "stash.h"
#include "util/list.h"

/* The upper one is the most that glibc leaves at the top of its own heap. */
#define ALLOWANCE_MIN ((size_t) 4 << 20)
#define ALLOWANCE_MAX ((size_t) 64 << 20)

/* Free runs are filed by length, in four bins for each doubling. */
#define BINS 192
#define TRIES_IN_BIN 8

enum state {
	CLEAN,
	DIRTY,
	USED,
	LEAVING, /* freed, and being discarded or never to be reused */
};

/* The record of a run's first page. That of its last page has the length. */
struct run {
	size_t pages;
	enum state state;
	struct segment *segment;
	struct dlist in_bin;
	struct dlist in_age; /* of a dirty run */
};

struct bins {
	uint64_t filled[BINS / 64];
	struct dlist lists[BINS]; /* valid where filled */
};

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

/* Relaxed: it orders nothing but page_shift, which is set before threads. */
static _Atomic size_t longest_served;

/* Relaxed: it changes under the lock, and is only a hint outside it. */
static _Atomic bool paused;

static struct heap {
	struct bins free[DIRTY + 1];
	struct dlist by_age; /* the dirty runs, oldest first */
	size_t dirty;	     /* bytes, like the next two */
	size_t allowance;
	size_t discarded; /* and not yet needed again */
} heap = {.by_age = {&heap.by_age, &heap.by_age}, .allowance = ALLOWANCE_MIN};

static bool is_paused(void)
{
	return atomic_load_explicit(&paused, memory_order_relaxed);
}

static size_t pages_for(size_t len)
{
	return (len + page_size() - 1) >> page_shift;
}

static size_t len_of(const struct run *run)
{
	return run->pages << page_shift;
}

static char *start_of(const struct run *run)
{
	return run->segment->base +
	       ((size_t) (run - run->segment->runs) << page_shift);
}

static struct range range_of(const struct run *run)
{
	return (struct range){run->segment, start_of(run),
			      start_of(run) + len_of(run)};
}

static struct run *run_after(struct run *run)
{
	struct segment *segment = run->segment;

	run += run->pages;
	return run < segment->runs + (segment->len >> page_shift) ? run : NULL;
}

static struct run *run_before(struct run *run)
{
	return run > run->segment->runs ? run - run[-1].pages : NULL;
}

static void set_pages(struct run *run, size_t pages)
{
	run->pages = run[pages - 1].pages = pages;
}

/* Leaves the run that many pages, and gives the rest as a run of its own. */
static struct run *split(struct run *run, size_t pages)
{
	struct run *rest = run + pages;

	rest->segment = run->segment;
	set_pages(rest, run->pages - pages);
	set_pages(run, pages);
	return rest;
}

static unsigned bin_of(size_t pages)
{
	unsigned doublings = 61 - (unsigned) __builtin_clzl(pages | 4);

	return 4 * doublings + (unsigned) (pages >> doublings);
}

/* The first bin from this one on that has a run, or BINS. */
static unsigned first_filled(const struct bins *bins, unsigned bin)
{
	for (; bin < BINS; bin = (bin | 63) + 1) {
		uint64_t word = bins->filled[bin / 64] >> bin % 64;

		if (word)
			return bin + (unsigned) __builtin_ctzll(word);
	}
	return BINS;
}

static void file(struct run *run, enum state state)
{
	struct bins *bins = &heap.free[state];
	unsigned bin = bin_of(run->pages);
	uint64_t bit = UINT64_C(1) << bin % 64;

	if (!(bins->filled[bin / 64] & bit))
		dlist_init(&bins->lists[bin]);
	bins->filled[bin / 64] |= bit;
	/* At the front, as the run freed last is likeliest to be in a cache. */
	dlist_append(bins->lists[bin].next, &run->in_bin);
	run->state = state;
	if (state == DIRTY) {
		dlist_append(&heap.by_age, &run->in_age);
		heap.dirty += len_of(run);
	}
}

static void unfile(struct run *run)
{
	struct bins *bins = &heap.free[run->state];
	unsigned bin = bin_of(run->pages);

	dlist_remove(&run->in_bin);
	if (dlist_empty(&bins->lists[bin]))
		bins->filled[bin / 64] &= ~(UINT64_C(1) << bin % 64);
	if (run->state == DIRTY) {
		dlist_remove(&run->in_age);
		heap.dirty -= len_of(run);
	}
}

static void merge_and_file(struct run *run, enum state state)
{
	struct run *before = run_before(run), *after = run_after(run);

	/* Even if it merges away, so that a second free is noticed. */
	run->state = state;
	if (after && after->state == state) {
		unfile(after);
		set_pages(run, run->pages + after->pages);
	}
	if (before && before->state == state) {
		unfile(before);
		set_pages(before, before->pages + run->pages);
		run = before;
	}
	file(run, state);
}

/* Only the bin of the length itself can hold runs that are too short. */
static struct run *find(enum state state, size_t pages)
{
	struct bins *bins = &heap.free[state];
	unsigned bin = first_filled(bins, bin_of(pages)), tries = 0;

	if (bin == bin_of(pages)) {
		dlist_foreach(&bins->lists[bin], struct run, run, in_bin) {
			if (run->pages >= pages)
				return run;
			if (++tries == TRIES_IN_BIN)
				break;
		}
		bin = first_filled(bins, bin + 1);
	}
	return bin < BINS ? dlist_first(&bins->lists[bin], struct run, in_bin) :
			    NULL;
}

static struct run *add_segment(size_t pages)
{
	int saved = errno;
	struct segment *segment =
		segment_create(pages << page_shift, sizeof(struct run));

	errno = saved;
	if (!segment)
		return NULL;
	segment->runs->segment = segment;
	set_pages(segment->runs, segment->len >> page_shift);
	file(segment->runs, CLEAN);
	return segment->runs;
}

/* Takes pages out of a free run, after skipping some. Gives them unfiled. */
static struct run *carve(struct run *run, size_t skip, size_t pages)
{
	enum state state = run->state;

	unfile(run);
	if (skip) {
		struct run *lead = run;

		run = split(lead, skip);
		file(lead, state);
	}
	if (run->pages > pages)
		file(split(run, pages), state);
	if (state == CLEAN) {
		size_t again = MIN(len_of(run), heap.discarded);

		heap.discarded -= again;
		heap.allowance = MIN(heap.allowance + again, ALLOWANCE_MAX);
	}
	return run;
}

void runs_serve(size_t longest)
{
	atomic_store_explicit(&longest_served, longest, memory_order_relaxed);
}

static bool is_served(size_t len)
{
	return len <=
	       atomic_load_explicit(&longest_served, memory_order_relaxed);
}

static struct run *find_any(size_t pages)
{
	struct run *run;

	if (is_paused())
		return NULL;
	run = find(DIRTY, pages);
	if (!run)
		run = find(CLEAN, pages);
	return run ? run : add_segment(pages);
}

void *runs_alloc(size_t len, size_t align, bool zeroed)
{
	struct run *run;
	void *buf;

	if (!is_served(len) || !is_served(align) || is_paused())
		return NULL;
	align = MAX(align, page_size());
	if (len <= STASH_LONGEST && align == page_size() &&
	    (buf = stash_take(pages_for(len))))
		return zeroed ? memset(buf, 0, len) : buf;
	pthread_mutex_lock(&mutex);
	run = find_any(pages_for(len) + pages_for(align) - 1);
	if (run) {
		size_t lead = -(uintptr_t) start_of(run) & (align - 1);

		zeroed &= run->state == DIRTY;
		run = carve(run, lead >> page_shift, pages_for(len));
		run->state = USED;
	}
	pthread_mutex_unlock(&mutex);
	if (!run)
		return NULL;
	return zeroed ? memset(start_of(run), 0, len) : start_of(run);
}

static _Noreturn void refuse_pointer(void)
{
	print_error("the program freed a buffer twice, or passed a pointer "
		    "that malloc "
		    "never gave; Valgrind can show where");
	abort();
}

/* Needs no lock: only a buffer's owner changes the record of a used run. */
static struct run *used_run(struct segment *segment, const void *buf)
{
	struct run *run = &segment->runs[page_index(segment, buf)];

	if (run->state != USED)
		refuse_pointer();
	return run;
}

size_t runs_len(struct segment *segment, const void *buf)
{
	return len_of(used_run(segment, buf));
}

/* Drops the lock meanwhile, as the call is slow and runs the memory hooks. */
static void discard(struct run *run)
{
	struct range range = range_of(run);
	int saved = errno;

	run->state = LEAVING;
	pthread_mutex_unlock(&mutex);
	if (!pages_discard(&range))
		memset(range.start, 0, range_len(&range));
	errno = saved;
	pthread_mutex_lock(&mutex);
	heap.discarded = MIN(heap.discarded + len_of(run), ALLOWANCE_MAX);
	merge_and_file(run, CLEAN);
}

static void discard_down_to(size_t len)
{
	while (heap.dirty > len) {
		struct run *oldest =
			dlist_first(&heap.by_age, struct run, in_age);

		unfile(oldest);
		discard(oldest);
	}
}

/* Undoes what the program did to the pages. If not, they are never reused. */
static bool restore(const struct range *range)
{
	int saved = errno;
	bool is_restored =
		!range->segment->is_inherited && segment_remap(range);

	if (!is_restored) {
		next()->madvise(range->start, range_len(range), MADV_DONTNEED);
		if (!range->segment->is_inherited)
			next()->madvise(range->start, range_len(range),
					MADV_REMOVE);
	}
	errno = saved;
	return is_restored;
}

static bool is_plain(const struct range *range)
{
	return !range->segment->is_inherited &&
	       !marks_any(range, MARK_PROTECTION | MARK_PRIVATE);
}

static void give_back(struct run *run)
{
	if (len_of(run) > heap.allowance) {
		discard(run);
		return;
	}
	merge_and_file(run, DIRTY);
	discard_down_to(heap.allowance);
}

static void release(void *buf)
{
	struct run *run = used_run(segment_of(buf), buf);
	struct range range = range_of(run);
	bool is_reusable = is_plain(&range) || restore(&range);

	pthread_mutex_lock(&mutex);
	if (is_reusable)
		give_back(run);
	else
		run->state = LEAVING;
	pthread_mutex_unlock(&mutex);
}

void runs_free(struct segment *segment, void *buf)
{
	struct run *run = used_run(segment, buf);
	struct range range = range_of(run);

	if (len_of(run) <= STASH_LONGEST && is_plain(&range)) {
		buf = stash_put(buf, run->pages);
		if (buf == range.start)
			refuse_pointer();
	}
	if (buf)
		release(buf);
}

static bool grow(struct run *run, size_t pages)
{
	size_t room = run->pages;

	for (struct run *after = run; room < pages; room += after->pages) {
		after = run_after(after);
		if (!after || after->state > DIRTY || is_paused())
			return false;
	}
	while (run->pages < pages) {
		struct run *after = run_after(run);

		carve(after, 0, MIN(after->pages, pages - run->pages));
		set_pages(run, run->pages + after->pages);
	}
	return true;
}

bool runs_resize(struct segment *segment, void *buf, size_t len)
{
	struct run *run = used_run(segment, buf);
	struct range range = range_of(run);
	bool is_done = true;

	if (!is_served(len) || !is_plain(&range))
		return false;
	if (pages_for(len) == run->pages)
		return true;
	pthread_mutex_lock(&mutex);
	if (pages_for(len) < run->pages)
		give_back(split(run, pages_for(len)));
	else
		is_done = grow(run, pages_for(len));
	pthread_mutex_unlock(&mutex);
	return is_done;
}

bool runs_trim(void)
{
	bool had_any;

	stash_empty(release);
	pthread_mutex_lock(&mutex);
	had_any = heap.dirty;
	discard_down_to(0);
	pthread_mutex_unlock(&mutex);
	return had_any;
}

void runs_pause(bool on)
{
	pthread_mutex_lock(&mutex);
	atomic_store_explicit(&paused, on, memory_order_relaxed);
	pthread_mutex_unlock(&mutex);
}

bool runs_visit(struct segment *segment,
		bool (*visit)(const struct range *range))
{
	bool ok = true;

	pthread_mutex_lock(&mutex);
	for (struct run *run = segment->runs; run && ok;) {
		struct range range = {segment, start_of(run), start_of(run)};

		for (; run && run->state == USED; run = run_after(run))
			range.end += len_of(run);
		ok = !range_len(&range) || visit(&range);
		if (run)
			run = run_after(run);
	}
	pthread_mutex_unlock(&mutex);
	return ok;
}

struct range runs_around(struct segment *segment, char *addr, size_t reach)
{
	char *page = segment->base + (page_index(segment, addr) << page_shift);
	struct run *run = segment->runs;
	struct range range;

	pthread_mutex_lock(&mutex);
	while (start_of(run) + len_of(run) <= addr)
		run = run_after(run);
	range = range_of(run);
	pthread_mutex_unlock(&mutex);
	reach = align_up(reach, page_size());
	range.start = MAX(range.start, page - reach);
	range.end = MIN(range.end, page + page_size() + reach);
	return range;
}

static void forget(void *buf)
{
}

/* Another thread may have been halfway through a change of the free runs. */
void runs_start_over(void)
{
	mutex = (pthread_mutex_t) PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	heap = (struct heap){.allowance = ALLOWANCE_MIN};
	dlist_init(&heap.by_age);
	stash_empty(forget);
	runs_pause(false);
}
