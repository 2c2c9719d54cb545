/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UTIL_CANCEL_H
#define UTIL_CANCEL_H

#include <pthread.h>

/*
 * Puts off pthread_cancel() until the end of the enclosing block. Most system
 * calls are cancellation points, and a thread that ended in one of ours would
 * leave a lock held or a step half done.
 */
#define DEFER_CANCEL()                                                       \
	__attribute__((cleanup(cancel_restore), unused)) int cancel_state_ = \
		cancel_disable()

static inline int cancel_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void cancel_restore(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

#endif
