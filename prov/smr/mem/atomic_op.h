/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic of fi_atomic(3), applied to memory of this process. */
#ifndef SMR_MEM_ATOMIC_OP_H
#define SMR_MEM_ATOMIC_OP_H

#include <stdbool.h>
#include <stddef.h>

/* The families of calls: fi_atomic, fi_fetch_atomic and fi_compare_atomic. */
enum smr_atomic_kind {
	SMR_ATOMIC_WRITE,
	SMR_ATOMIC_FETCH,
	SMR_ATOMIC_COMPARE,
};

/* The arrays have count elements each, and need no alignment. */
struct smr_atomic_args {
	unsigned datatype;
	unsigned op;
	void *target;
	const void *operand; /* unused by FI_ATOMIC_READ */
	const void *compare; /* used by SMR_ATOMIC_COMPARE operations alone */
	void *result;	     /* receives the old values; NULL if none */
	size_t count;
};

/* The bytes in an element, or 0 for an unknown datatype. */
size_t smr_atomic_width(unsigned datatype);

/* Accepts any values, including a peer's unchecked ones. */
bool smr_atomic_valid(unsigned datatype, unsigned op,
		      enum smr_atomic_kind kind);

/*
 * Whether CPU atomics update this target, which makes an update atomic across
 * processes. Other targets are atomic only among the threads of one process.
 */
bool smr_atomic_is_native(unsigned datatype, const void *target);

/* Updates each element atomically. The datatype and op must be valid. */
void smr_atomic_apply(const struct smr_atomic_args *args);

#endif
