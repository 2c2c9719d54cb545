/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Criterion maps its arenas at 0x200000000000 + rand_r() * 16 MiB, and gives up
 * after a few refusals. ThreadSanitizer reserves nearly all of that range, so
 * these draws stay in the part that it leaves to programs.
 */
#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
#define FIRST_FREE_DRAW ((0x550000000000 - 0x200000000000) >> 24)
#define FREE_DRAWS 0x4000

__attribute__((visibility("default"))) int rand_r(unsigned int *seed)
{
	return FIRST_FREE_DRAW + ++*seed % FREE_DRAWS;
}
#endif
