/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <string.h>

#include "fault.h"
#include "mem/iov.h"

enum {
	PIECE = 8,
	TOTAL = IOV_LIST_MAX * PIECE
};

static char memory[TOTAL];

Test(iov, init_refuses_too_many_and_too_long)
{
	struct iovec iov[IOV_LIST_MAX + 1] = {{memory, SIZE_MAX}, {memory, 1}};
	struct iov_list list;

	cr_assert(iov_list_init(&list, NULL, 0) && !list.count && !list.len);
	cr_assert(iov_list_init(&list, iov, 1) && list.len == SIZE_MAX);
	cr_assert_not(iov_list_init(&list, iov, 2));
	iov[0].iov_len = 2;
	cr_assert(iov_list_init(&list, iov, IOV_LIST_MAX) && list.len == 3);
	cr_assert_not(iov_list_init(&list, iov, IOV_LIST_MAX + 1));
	iov_list_single(&list, memory, 5);
	cr_assert(list.count == 1 && list.len == 5 &&
		  list.iov[0].iov_base == memory && list.iov[0].iov_len == 5);
}

/* Lists where in memory each byte of a range lies, and counts them. */
static size_t locate(size_t *where, const struct iov_list *list, size_t offset,
		     size_t len)
{
	size_t position = 0, found = 0;

	for (size_t i = 0; i < list->count; i++)
		for (size_t j = 0; j < list->iov[i].iov_len; j++)
			if (position++ >= offset && found < len)
				where[found++] =
					(char *) list->iov[i].iov_base + j -
					memory;
	return found;
}

static void check_range(const struct iov_list *list, size_t offset, size_t len)
{
	char data[TOTAL], expected[TOTAL] = {0}, gathered[TOTAL] = {0};
	size_t where[TOTAL], sliced[TOTAL];
	size_t count = locate(where, list, offset, len);
	struct iov_list slice;

	memset(data, 0, TOTAL);
	memset(memory, 0, TOTAL);
	for (size_t i = 0; i < count; i++)
		expected[where[i]] = data[i] = (char) (i + 1);
	iov_scatter(list, offset, data, len, copy_cached);
	cr_assert(!memcmp(memory, expected, TOTAL));

	for (size_t i = 0; i < TOTAL; i++)
		memory[i] = (char) (expected[i] ?: 'x');
	iov_gather(gathered, list, offset, len, copy_cached);
	cr_assert(!memcmp(gathered, data, TOTAL));

	iov_slice(&slice, list, offset, len);
	cr_assert_eq(slice.len, count);
	cr_assert_eq(locate(sliced, &slice, 0, SIZE_MAX), count);
	cr_assert(!memcmp(sliced, where, count * sizeof(*where)));
	for (size_t i = 0; i < slice.count; i++)
		cr_assert_gt(slice.iov[i].iov_len, 0);
}

Test(iov, ranges_agree_with_a_bytewise_model)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		size_t count = random_below(&seed, IOV_LIST_MAX + 1);
		size_t offset = random_below(&seed, TOTAL / 2);
		struct iovec iov[IOV_LIST_MAX];
		struct iov_list list;

		for (size_t i = 0; i < count; i++) {
			iov[i].iov_len = random_below(&seed, PIECE);
			iov[i].iov_base =
				iov[i].iov_len ?
					memory + TOTAL - (i + 1) * PIECE :
					NULL;
		}
		cr_assert(iov_list_init(&list, iov, count));
		check_range(&list, offset, random_below(&seed, TOTAL / 2));
		check_range(&list, offset, SIZE_MAX);
		check_range(&list, SIZE_MAX, SIZE_MAX);
	}
}

Test(iov, a_slice_keeps_the_device_of_each_piece)
{
	const struct iovec iov[] = {
		{memory, 2}, {memory, 0}, {memory, 4}, {memory, 8}};
	struct iov_list list, slice;

	cr_assert(iov_list_init(&list, iov, 4) && iov_is_host(&list));
	list.devices[2] = 7;
	iov_slice(&slice, &list, 1, 6);
	cr_expect(slice.count == 3 && !iov_is_host(&slice));
	cr_expect(!slice.devices[0] && slice.devices[1] == 7 &&
		  !slice.devices[2]);
	iov_slice(&slice, &list, 6, 8);
	cr_expect(iov_is_host(&slice));
	iov_list_single(&list, memory, 1);
	cr_expect(iov_is_host(&list));
}
