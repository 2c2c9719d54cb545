/* SPDX-License-Identifier: BSD-2-Clause */
/* The thread that makes progress for a domain with FI_PROGRESS_AUTO. */
#ifndef SMR_CORE_PROGRESS_THREAD_H
#define SMR_CORE_PROGRESS_THREAD_H

#include "core/waiter.h"

struct smr_driver {
	pthread_t thread;
	struct smr_waiter waiter;
	struct smr_signal signal;
	_Atomic bool stopping;
};

/* Drives the contexts that are, or will be, in the given waiter. */
int smr_driver_start(struct smr_driver *driver, struct smr_waiter *ctxs);
void smr_driver_stop(struct smr_driver *driver);

#endif
