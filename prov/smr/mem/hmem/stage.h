/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads or writes a long payload segment by segment, wherever it lies.
 *
 * A GPU is slow at many small copies. So its payloads pass through the two
 * halves of a pinned buffer: the GPU copies one half while the processor works
 * through the other. With no such buffer free, each segment is copied at once.
 *
 * A stage starts as NULL, serves one payload in one direction, and is closed at
 * the end. Every call needs the pin, and returns 0 or a positive error.
 */
#ifndef SMR_MEM_HMEM_STAGE_H
#define SMR_MEM_HMEM_STAGE_H

#include "mem/buf.h"

struct smr_stage;

int smr_stage_read(struct smr_stage **stage, const struct smr_buf *source,
		   size_t offset, void *to, size_t len);

/* The bytes are sure to have landed only after smr_stage_flush(). */
int smr_stage_write(struct smr_stage **stage, const struct smr_buf *dest,
		    size_t offset, const void *from, size_t len);
int smr_stage_flush(struct smr_stage *stage);

/* Waits for the copies that have begun, and sets NULL. Needs no pin. */
void smr_stage_close(struct smr_stage **stage);

#endif
