/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "fault.h"
#include "util/bufpool.h"

static struct bufpool pool;

static void pool_open(struct bufpool_attr attr)
{
	bufpool_init(&pool, &attr);
}

static void pool_close(void)
{
	bufpool_destroy(&pool);
}

TestSuite(bufpool, .fini = pool_close);

Test(bufpool, grows_only_in_alloc_and_reuses_the_last_freed)
{
	size_t before = fault_allocation_count();
	void *a, *b;

	pool_open((struct bufpool_attr){.size = 24, .chunk_count = 2});
	cr_assert_null(bufpool_try(&pool));
	cr_assert_eq(fault_allocation_count(), before);
	a = bufpool_alloc(&pool);
	b = bufpool_try(&pool);
	cr_assert(a && b && a != b);
	cr_assert_null(bufpool_try(&pool));
	bufpool_free(&pool, a);
	bufpool_free(&pool, b);
	cr_assert_eq(bufpool_alloc(&pool), b);
	cr_assert_eq(bufpool_alloc(&pool), a);
}

static void check_layout(size_t size)
{
	enum {
		COUNT = 20
	};
	unsigned char *bufs[COUNT];

	pool_open((struct bufpool_attr){.size = size,

					.chunk_count = 7});
	for (size_t i = 0; i < COUNT; i++) {
		bufs[i] = bufpool_alloc(&pool);
		cr_assert(bufs[i] && (uintptr_t) bufs[i] % 16 == 0);
		memset(bufs[i], (int) i, size);
	}
	for (size_t i = 0; i < COUNT; i++) {
		cr_assert(bufs[i][0] == i && bufs[i][size - 1] == i);
		cr_assert_eq(bufpool_index(&pool, bufs[i]), i);
		cr_assert_eq(bufpool_at(&pool, i), bufs[i]);
	}
	pool_close();
}

Test(bufpool, buffers_are_aligned_and_apart)
{
	check_layout(1);
	check_layout(100);
	check_layout(4096);
}

Test(bufpool, stops_at_a_cap_inside_a_chunk)
{
	void *last = NULL;

	pool_open((struct bufpool_attr){
		.size = 8, .chunk_count = 4, .max_count = 6});
	for (int i = 0; i < 6; i++) {
		cr_assert_not(bufpool_at_cap(&pool));
		cr_assert_not_null(last = bufpool_alloc(&pool));
	}
	cr_assert(bufpool_at_cap(&pool));
	cr_assert_null(bufpool_alloc(&pool));
	cr_assert_null(bufpool_at(&pool, 6));
	bufpool_free(&pool, last);
	cr_assert_not(bufpool_at_cap(&pool));
	cr_assert_eq(bufpool_alloc(&pool), last);
}

Test(bufpool, at_finds_only_allocated_buffers)
{
	void *buf;

	pool_open((struct bufpool_attr){.size = 8});
	cr_assert_null(bufpool_at(&pool, 0));
	buf = bufpool_alloc(&pool);
	cr_assert_eq(bufpool_at(&pool, 0), buf);
	cr_assert_null(bufpool_at(&pool, 1));
	cr_assert_null(bufpool_at(&pool, SIZE_MAX));
	bufpool_free(&pool, buf);
	cr_assert_null(bufpool_at(&pool, 0));
}

Test(bufpool, survives_the_failure_of_each_allocation)
{
	for (size_t skip = 0; skip < 12; skip++) {
		size_t failures = 0;

		pool_open((struct bufpool_attr){.size = 8, .chunk_count = 1});
		fault_fail_allocations(skip, 1);
		for (int i = 0; i < 13; i++)
			failures += !bufpool_alloc(&pool);
		cr_assert_eq(failures, 1);
		for (size_t i = 0; i < 12; i++)
			cr_assert_not_null(bufpool_at(&pool, i));
		pool_close();
	}
}

static bool checker_forbids(const char *byte)
{
#if defined(POISON_ASAN)
	return __asan_address_is_poisoned(byte);
#elif defined(POISON_MEMCHECK)
	char validity;

	return VALGRIND_GET_VBITS(byte, &validity, 1) == 3;
#else
	return false;
#endif
}

Test(bufpool, a_checker_sees_freed_buffers_and_overruns)
{
	char *buf;

	pool_open((struct bufpool_attr){.size = 20});
	buf = bufpool_alloc(&pool);
	cr_assert(!checker_forbids(buf) && !checker_forbids(buf + 19));
	cr_assert_eq(checker_forbids(buf + 20), poison_is_watched());
	bufpool_free(&pool, buf);
	cr_assert_eq(checker_forbids(buf), poison_is_watched());
}
