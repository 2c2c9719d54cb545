/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LIMITS_H
#define SMR_BASE_LIMITS_H

#include <stddef.h>
/* Sizes that fi_getinfo advertises and the data path relies on. */
#define SMR_IOV_LIMIT 4
#define SMR_INJECT_MAX 4096
#define SMR_TX_SIZE_MAX 65535
#define SMR_RX_SIZE_MAX (1 << 24)
#define SMR_CONTEXTS_MAX 256
#define SMR_MR_MAX (1 << 20)

/* Covers all that two processes exchange or share. They must agree on it. */
#define SMR_LAYOUT_VERSION 4

/*
 * The architecture's largest page size, since each part is mapped by itself.
 * Padding is not free: it spreads the pages in use over more page tables.
 */
#if defined(__x86_64__) || defined(__i386__)
#define SMR_PART_ALIGN ((size_t) 4096)
#else
#define SMR_PART_ALIGN ((size_t) 64 * 1024)
#endif

/* What the application can ask for. A transport's own commands follow these. */
enum smr_opcode {
	SMR_OP_MSG,
	SMR_OP_TAGGED,
	SMR_OP_WRITE,
	SMR_OP_READ,
	SMR_OP_ATOMIC,
	SMR_OP_JOURNAL, /* a message between two journals, about replay */
};

/* The longest message that the fast path sends as one cache line. */
#define SMR_FAST_SEND_MAX 40

#endif
