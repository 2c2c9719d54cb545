/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>

#include "fault.h"
#include "mem/copy.h"

enum {
	AREA = 128 * 1024,
	MARGIN = 128
};

static char *source, *target;
static const char blank[MARGIN];

/* An area between pages that fault, which catches stray reads too. */
static char *area_map(void)
{
	char *base = mmap(NULL, (size_t) 3 * AREA, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	cr_assert_neq(base, MAP_FAILED);
	cr_assert_eq(mprotect(base + AREA, AREA, PROT_READ | PROT_WRITE), 0);
	return base + AREA;
}

static void areas_map(void)
{
	uint64_t seed = 1;

	source = area_map();
	target = area_map();
	for (size_t i = 0; i < AREA; i++)
		source[i] = (char) (1 + random_below(&seed, 255));
}

TestSuite(copy, .init = areas_map);

static bool copies_exactly(copy_fn *copy, char *dst, const char *src,
			   size_t len)
{
	memset(dst - MARGIN, 0, MARGIN + len + MARGIN);
	copy(dst, src, len);
	return !memcmp(dst, src, len) && !memcmp(dst - MARGIN, blank, MARGIN) &&
	       !memcmp(dst + len, blank, MARGIN);
}

static void check_length(const char *name, copy_fn *copy, size_t len)
{
	for (size_t skew = 0; skew < CACHE_LINE; skew++) {
		char *dst = target + MARGIN + skew;

		if (!copies_exactly(copy, dst, source, len) ||
		    !copies_exactly(copy, dst, source + AREA - len, len))
			cr_assert_fail("%s: %zu bytes at +%zu", name, len,
				       skew);
	}
}

static void check_kernel(const char *name, copy_fn *copy)
{
	static const size_t long_lens[] = {4095, 4096, 4097, 65536 + 37};

	copy(NULL, NULL, 0);
	for (size_t len = 0; len <= 330; len++)
		check_length(name, copy, len);
	for (size_t i = 0; i < ARRAY_SIZE(long_lens); i++)
		check_length(name, copy, long_lens[i]);
}

Test(copy, every_kernel_of_this_cpu)
{
	size_t count;
	const struct copy_kernel *kernels = copy_kernels(&count);

	cr_assert_str_eq(kernels[count - 1].name, "portable");
	for (size_t i = 0; i < count; i++) {
		check_kernel(kernels[i].name, kernels[i].cached);
		check_kernel(kernels[i].name, kernels[i].streaming);
	}
}

Test(copy, the_chosen_kernel)
{
	check_kernel("copy_cached", copy_cached);
	check_kernel("copy_streaming", copy_streaming);
}

/* Long copies are made both ways at first, and now and then later. */
Test(copy, either_instruction_for_shared_buffers)
{
	for (size_t i = 0; i < 1100; i++) {
		static char from[9000], to[9002];
		size_t len = 8190 + i % 700;

		memset(from, (int) i | 1, sizeof(from));
		memset(to, 0, sizeof(to));
		(i % 2 ? copy_to_shared : copy_from_shared)(to + 1, from, len);
		cr_assert(!memcmp(to + 1, from, len) && !to[0] && !to[len + 1]);
	}
}

static void small(void *dst, const void *src, size_t len)
{
	copy_small(dst, src, len);
}

Test(copy, small)
{
	small(NULL, NULL, 0);
	for (size_t len = 0; len <= COPY_SMALL_MAX; len++)
		check_length("copy_small", small, len);
}
