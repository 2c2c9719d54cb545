/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_WAIT_H
#define SMR_API_WAIT_H

/* Wait objects, as queues and counters both offer them. */

#include "core/waiter.h"

/* Checks the kind that was asked for, and opens a descriptor if it has one. */
int smr_wait_open(struct smr_waiter *waiter, enum fi_wait_obj kind);

/* Answers FI_GETWAIT and FI_GETWAITOBJ. */
int smr_wait_control(struct smr_waiter *waiter, enum fi_wait_obj kind,
		     int command, void *arg);

/* 0 if the object may be waited on; else logs why not. */
int smr_wait_check(enum fi_wait_obj kind);

#endif
