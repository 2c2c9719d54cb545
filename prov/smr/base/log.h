/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_LOG_H
#define SMR_BASE_LOG_H

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "util/cancel.h"

/* Logging, and messages for the user. */

/* libfabric files logs and settings under this; provider.c sets its calls. */
extern struct fi_provider smr_provider;

/* Each line costs a call into libfabric: keep them off the fast path. */
#define SMR_LOG(level, subsystem, ...)                                         \
	do {                                                                   \
		DEFER_CANCEL();                                                \
		FI_LOG(&smr_provider, level, FI_LOG_##subsystem, __VA_ARGS__); \
	} while (0)
#define SMR_WARN(subsystem, ...) SMR_LOG(FI_LOG_WARN, subsystem, __VA_ARGS__)
#define SMR_INFO(subsystem, ...) SMR_LOG(FI_LOG_INFO, subsystem, __VA_ARGS__)

/*
 * A warning that goes to stderr if logging is off, and to FI_SMR_REPORT_FILE.
 * The line has no newline.
 */
__attribute__((format(printf, 1, 2))) void smr_tell_user(const char *format,
							 ...);

/* Warns of a fallback to a slower method, in FI_SMR_REPORT_FILE too. */
__attribute__((format(printf, 1, 2))) void smr_log_fallback(const char *format,
							    ...);

/* Adds a line to FI_SMR_REPORT_FILE, if that is set. */
__attribute__((format(printf, 1, 2))) void smr_log_report(const char *format,
							  ...);

/* Where smr_log_report() writes, or NULL. */
extern const char *smr_report_path;

struct smr_quoted {
	char text[320];
};

/*
 * Makes at most len bytes of foreign text safe to print: quoted, escaped, and
 * cut short if long. Pass smr_quote(...).text straight to a log call.
 */
struct smr_quoted smr_quote(const char *text, size_t len);

void smr_log_out_of_memory(const char *what);

/* Logs what could not be allocated. Inline, so that checkers see the error. */
static inline int smr_out_of_memory(const char *what)
{
	smr_log_out_of_memory(what);
	return -FI_ENOMEM;
}

#endif
