/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A close waits for any peer that is writing this process's memory. The wait
 * holds no lock, and tells the user whom it is for if it lasts.
 *
 * A peer that a signal or a debugger has stopped is not waited for if it writes
 * by CMA. It cannot stop inside that call, so the call is either over or has
 * not begun, and the close vetoes it (shm/wire/access.h).
 */
#ifndef SMR_SHM_SETUP_WRITER_WAIT_H
#define SMR_SHM_SETUP_WRITER_WAIT_H

#include "shm/setup/link.h"

/* Starts as all zeros. */
struct smr_writer_wait {
	uint64_t since;
	struct smr_label peer;
	pid_t pid;
	bool has_warned;
};

/* Whether a peer with a hazard or a chunk can still change our memory. */
bool smr_writer_is_active(struct smr_writer_wait *wait,
			  const struct smr_link *link, bool by_cma);

/* Sleeps for a moment. The caller has dropped its locks. */
void smr_writer_pause(struct smr_writer_wait *wait);

#endif
