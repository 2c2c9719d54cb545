/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_TRIM_H
#define SMR_JOURNAL_TRIM_H

#include "journal/writer.h"

/*
 * Trimming: frees the pages that hold only unwanted records, up to the
 * destination's first kept message. It does a bounded amount of work, and gives
 * -EAGAIN if there is more.
 */
int smr_writer_trim(struct smr_writer *writer,
		    struct smr_destination *destination);

#endif
