/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_JOURNAL_TRIM_H
#define SMR_JOURNAL_TRIM_H

#include "journal/writer.h"

/*
 * Frees the space of a destination's messages before its kept one, wherever
 * they fill pages, alone or with others that need no keeping. It does a bounded
 * amount, and gives -EAGAIN if there is more.
 */
int smr_writer_trim(struct smr_writer *writer,
		    struct smr_destination *destination);

#endif
