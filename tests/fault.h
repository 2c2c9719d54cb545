/* SPDX-License-Identifier: BSD-2-Clause */
/* Seeded chance, and allocation failures in the code under test. */
#ifndef TESTS_FAULT_H
#define TESTS_FAULT_H

#include <stddef.h>
#include <stdint.h>

/* The next number below limit in the sequence that *state seeded. */
uint64_t random_below(uint64_t *state, uint64_t limit);

/* Lets skip allocations succeed, then fails count; SIZE_MAX fails all. */
void fault_fail_allocations(size_t skip, size_t count);

/* The allocations tried so far, successful or not. */
size_t fault_allocation_count(void);

#endif
