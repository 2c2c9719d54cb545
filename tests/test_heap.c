/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/heap.h"
#include "mem/heap/durable.h"
#include "mem/heap/headroom.h"
#include "util/hash.h"

#define HEAP(call, ...) smr_heap_ops.call(NULL, __VA_ARGS__)
#define SLOTS 200
#define THREADS 3

/* Marks lie a stride apart, so buffers that overlap spoil each other's. */
struct slot {
	void *buf;
	size_t len;
	size_t usable;
	uint8_t mark;
};

struct model {
	uint64_t random;
	struct slot slots[SLOTS];
	size_t buffers;
	size_t bytes;
	bool broken;
};

static uint64_t draw(struct model *model, uint64_t limit)
{
	return hash_mix(++model->random) % limit;
}

static size_t next_mark(size_t at)
{
	return at + (at < 4096 ? 64 : 4096);
}

static void leave(struct model *model, const struct slot *slot, size_t kept)
{
	for (size_t at = 0; at < kept; at = next_mark(at))
		model->broken |= ((uint8_t *) slot->buf)[at] != slot->mark;
	model->buffers--;
	model->bytes -= slot->usable;
}

static void enter(struct model *model, struct slot *slot, size_t align)
{
	char *inside = (char *) slot->buf + draw(model, slot->len);
	struct fi_smr_buffer_info info = {0};

	model->broken |=
		HEAP(query, inside, &info) || info.buf != slot->buf ||
		info.len < slot->len ||
		(uintptr_t) slot->buf % MAX(align, 64) ||
		(size_t) (inside - (char *) info.segment) >= info.segment_len;
	slot->usable = info.len;
	slot->mark = (uint8_t) draw(model, 256);
	for (size_t at = 0; at < slot->len; at = next_mark(at))
		((uint8_t *) slot->buf)[at] = slot->mark;
	model->buffers++;
	model->bytes += slot->usable;
}

static void discard(struct model *model, struct slot *slot)
{
	leave(model, slot, slot->len);
	model->broken |= HEAP(free, slot->buf) != 0;
	slot->buf = NULL;
}

static void step(struct model *model)
{
	struct slot *slot = &model->slots[draw(model, SLOTS)];
	size_t bits = draw(model, 400) ? draw(model, 19) : 26;
	size_t len = 1 + draw(model, (size_t) 1 << bits);
	size_t align = draw(model, 8) ? 0 : (size_t) 1 << draw(model, 22);
	bool fresh = !slot->buf;

	if (!fresh && draw(model, 3)) {
		discard(model, slot);
		return;
	}
	model->broken |= fresh ? HEAP(alloc, len, align, 0, &slot->buf) :
				 HEAP(realloc, len, align, &slot->buf);
	if (model->broken)
		return;
	if (!fresh)
		leave(model, slot, MIN(len, slot->len));
	slot->len = len;
	enter(model, slot, align);
}

static void *discard_all(struct model *model)
{
	for (int i = 0; i < SLOTS; i++)
		if (model->slots[i].buf)
			discard(model, &model->slots[i]);
	return NULL;
}

static void expect_empty(void)
{
	struct fi_smr_heap_stats stats;

	cr_assert_eq(HEAP(stats, &stats), 0);
	cr_expect_eq(stats.buffers + stats.used_bytes + stats.segments, 0);
}

Test(heap, random_calls_agree_with_a_model)
{
	const char *given = getenv("SMR_TEST_SEED");
	uint64_t seed = given ? strtoull(given, NULL, 0) : 1;
	struct model model = {.random = hash_mix(seed)};
	struct fi_smr_heap_stats stats;

	for (int i = 0; i < 6000; i++) {
		step(&model);
		HEAP(stats, &stats);
		if (model.broken || stats.buffers != model.buffers ||
		    stats.used_bytes != model.bytes)
			cr_assert_fail("step %d of SMR_TEST_SEED=%zu", i,
				       (size_t) seed);
	}
	discard_all(&model);
	cr_expect_not(model.broken);
	expect_empty();
}

static void *alloc_mib(size_t mib, size_t segments)
{
	struct fi_smr_heap_stats stats;
	void *buf;

	cr_assert_eq(HEAP(alloc, mib << 20, 0, 0, &buf), 0);
	cr_assert_eq(HEAP(stats, &stats), 0);
	cr_assert_eq(stats.segments, segments);
	return buf;
}

Test(heap, a_segment_is_added_only_if_no_hole_fits)
{
	void *quarters[4], *half, *refill;

	for (int i = 0; i < 4; i++)
		quarters[i] = alloc_mib(16, 1);
	cr_assert_eq(HEAP(free, alloc_mib(1, 2)), 0);
	cr_assert_eq(HEAP(free, quarters[0]), 0);
	cr_assert_eq(HEAP(free, quarters[2]), 0);
	half = alloc_mib(17, 2);
	refill = alloc_mib(16, 2);
	cr_expect_eq(refill, quarters[0]);
	cr_expect(!HEAP(free, half) && !HEAP(free, refill) &&
		  !HEAP(free, quarters[1]) && !HEAP(free, quarters[3]));
	expect_empty();
}

static void *churn(void *model)
{
	for (int i = 0; i < 2000; i++)
		step(model);
	return discard_all(model);
}

Test(heap, threads_get_disjoint_buffers)
{
	static struct model models[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		models[i].random = hash_mix(100 + i);
		cr_assert_eq(
			pthread_create(&threads[i], NULL, churn, &models[i]),
			0);
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		cr_expect_not(models[i].broken);
	}
	expect_empty();
}

Test(heap, headroom_is_the_least_that_any_limit_leaves)
{
	static const char *const tree[][2] = {
		{"proc"},
		{"proc/meminfo", "MemAvailable: 90 kB\nSwapFree: 10 kB\n"},
		{"proc/self"},
		{"proc/self/cgroup", "4:memory:/b\n0::/a\n"},
		{"sys"},
		{"sys/fs"},
		{"sys/fs/cgroup"},
		{"sys/fs/cgroup/a"},
		{"sys/fs/cgroup/a/memory.max", "max\n"},
		{"sys/fs/cgroup/memory.stat", "anon 10\nfile 99\nshmem 20\n"},
		{"sys/fs/cgroup/memory.max", "1000\n"},
		{"sys/fs/cgroup/memory"},
		{"sys/fs/cgroup/memory/b"},
		{"sys/fs/cgroup/memory/b/memory.stat", "rss 1\ntotal_rss 5\n"},
		{"sys/fs/cgroup/memory/b/memory.limit_in_bytes", "500\n"},
	};
	char root[] = "/tmp/smr-heap-XXXXXX";
	size_t at;

	cr_assert(mkdtemp(root) && !chdir(root));
	for (at = 0; at < ARRAY_SIZE(tree); at++) {
		FILE *file = tree[at][1] ? fopen(tree[at][0], "w") : NULL;

		if (at > 1)
			cr_expect_eq(smr_headroom(root),
				     at <= 10 ? 100 << 10 : 970);
		cr_assert(file ? fputs(tree[at][1], file) > 0 && !fclose(file) :
				 !mkdir(tree[at][0], 0700));
	}
	cr_expect_eq(smr_headroom(root), 495);
	while (at--)
		remove(tree[at][0]);
	rmdir(root);
	cr_expect_not(smr_headroom_allows((size_t) 1 << 50));
}

/* Without persistent memory, MAP_SYNC can only be read from made-up text. */
Test(heap, durability_is_that_of_the_weakest_mapping)
{
	char text[] = "1000-2000 rw-s 0 00:06 5 /dev/dax0.0\nVmFlags: sh sf\n"
		      "2000-3000 rw-s 0 00:06 5 /dev/dax0.0\nVmFlags: sh sf\n"
		      "3000-4000 rw-p 0 00:00 0\nVmFlags: rd wr\n"
		      "5000-6000 rw-s 0 00:06 5 /dev/dax0.0\nVmFlags: sh sf\n";
	FILE *smaps = fmemopen(text, strlen(text), "r");
	struct iov_list list;

#define DURABILITY(at, len) \
	smr_durability_in(smaps, &(struct iovec){(void *) (at), len})
	cr_expect_eq(DURABILITY(0x1800, 0x1800), SMR_DURABLE_BY_CACHE);
	cr_expect_eq(DURABILITY(0x1800, 0x1801), SMR_VOLATILE);
	cr_expect_eq(DURABILITY(0x4fff, 2), SMR_VOLATILE);
	cr_expect_eq(DURABILITY(0x5fff, 2), SMR_VOLATILE);
	fclose(smaps);
	iov_list_single(&list, text + 1, sizeof(text) - 1);
	cr_expect_eq(smr_durable_flush(&list, SMR_DURABLE_BY_CACHE), 0);
}
