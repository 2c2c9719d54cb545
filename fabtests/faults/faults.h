/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FAULTS_H
#define FAULTS_H

/*
 * The test build of the plugin, which is never installed. It obeys
 * SMR_FAULT=ACTION:NAME:N at the Nth passage of a fault point or library call:
 *
 *	kill, stop	the process sends itself SIGKILL or SIGSTOP
 *	fail		the call fails
 *	jam		so do the next FAULTS_JAM_CALLS calls of that name
 */
#include <stdbool.h>

#define FAULTS_JAM_CALLS 3

/* The plugin exports this as smr_faults. */
struct faults {
	const char *const *points, *const *points_end;
	const char *const *calls, *const *calls_end;

	/* Reads SMR_FAULT again. No other thread may be inside the plugin. */
	void (*rearm)(void);
	bool (*has_struck)(void);
};

/* For tests. This comes before ft_main(), and makes it load the test build. */
void faults_select(void);
const struct faults *faults_find(void);

/* Arms this process and the children that it forks from now on. */
void faults_arm(const char *action, const char *name, unsigned passage);
void faults_disarm(void);

#endif
