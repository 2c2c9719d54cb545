/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_CHECKSUM_H
#define SMR_JOURNAL_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* CRC-32C, with the processor's instruction where there is one. */

/* Extends the CRC-32C of earlier bytes, or 0, over len more. */
uint32_t smr_checksum(uint32_t sum, const void *bytes, size_t len);

/* The same without the processor's help. */
uint32_t smr_checksum_portable(uint32_t sum, const void *bytes, size_t len);

/*
 * The first word of a finished record, as stored. The head's own first word
 * has its kind and flags alone.
 */
uint64_t smr_checksum_seal(const uint64_t *head, size_t size);

#endif
