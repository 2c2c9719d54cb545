/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_HOSTS_H
#define SMR_RUN_HOSTS_H

/* Tells, before a job starts, whether it spans machines. */

#include "run/job.h"

/*
 * Whether the launcher's options, a host file or a batch system name a host
 * other than this one. A job can also learn its hosts in ways that are not
 * seen here, so its settings must be right for any number of hosts.
 */
bool hosts_include_others(const struct job *job);

#endif
