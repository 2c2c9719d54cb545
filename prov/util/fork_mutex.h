/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef UTIL_FORK_MUTEX_H
#define UTIL_FORK_MUTEX_H

#include <pthread.h>

/*
 * Defines name_lock() and name_unlock() on a mutex that fork waits for, so a
 * child finds it free and what it guards whole. Take no other lock under it:
 * its handlers are registered at load time, so fork takes it after the locks
 * of handlers registered later.
 */
#define DEFINE_FORK_MUTEX(name)                                            \
	static pthread_mutex_t name##_mutex = PTHREAD_MUTEX_INITIALIZER;   \
	static void name##_lock(void)                                      \
	{                                                                  \
		pthread_mutex_lock(&name##_mutex);                         \
	}                                                                  \
	static void name##_unlock(void)                                    \
	{                                                                  \
		pthread_mutex_unlock(&name##_mutex);                       \
	}                                                                  \
	__attribute__((constructor)) static void name##_guard_fork(void)   \
	{                                                                  \
		pthread_atfork(name##_lock, name##_unlock, name##_unlock); \
	}

#endif
