/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_DOCTOR_FINDING_H
#define SMR_DOCTOR_FINDING_H

/* The checks of smr doctor, and how they report. */

#include "cli.h"

/* The longest that a child may take for one step. */
#define DOCTOR_TIMEOUT_S 10

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* smr works, but not as well as it could */
	VERDICT_FAIL,
};

/* Prints one finding of the running check. The remedy may be NULL. */
void finding_report(enum verdict verdict, const char *remedy,
		    const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The first line of a small file such as a sysctl; empty if there is none. */
const char *finding_read_line(const char *file);

/* These use libfabric only in children, so that each starts it afresh. */
void check_libfabric(void);
void check_plugin(void);
void check_settings(void);
void check_transfer(void);
void check_network(void);

/* Whether check_plugin() found one. */
bool doctor_has_plugin(void);

void check_cma(void);

void check_huge_pages(void);
void check_limits(void);
void check_topology(void);

void check_mpis(void);
void check_job(void);

/* The value of --mpi, or NULL. */
extern const char *doctor_launcher;

/* Whether --network was given. */
extern bool doctor_tries_network;

/* One rank of check_job()'s job. Returns the exit status. */
int doctor_be_rank(const char *library);

#endif
