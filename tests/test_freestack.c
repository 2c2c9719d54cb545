/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "util/freestack.h"

Test(freestack, keeps_its_order_at_another_address)
{
	size_t size = freestack_size(4);
	struct freestack *stack = malloc(size), *moved = malloc(size);

	freestack_init(stack, 4);
	for (int i = 0; i < 3; i++)
		cr_assert_eq(freestack_pop(stack), i);
	freestack_push(stack, 0);
	freestack_push(stack, 2);
	memcpy(moved, stack, size);
	memset(stack, 0xff, size);

	cr_assert_eq(freestack_pop(moved), 2);
	cr_assert_eq(freestack_pop(moved), 0);
	cr_assert_not(freestack_empty(moved));
	cr_assert_eq(freestack_pop(moved), 3);
	cr_assert(freestack_empty(moved));
	cr_assert_eq(freestack_pop(moved), -1);
	free(stack);
	free(moved);
}

Test(freestack, may_have_no_items)
{
	struct freestack stack;

	freestack_init(&stack, 0);
	cr_assert_eq(freestack_pop(&stack), -1);
}
