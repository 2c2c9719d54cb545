/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_TOP_SURVEY_H
#define SMR_TOP_SURVEY_H

/* Finds this user's endpoints, and collects their reports. */

#include <sys/types.h>
#include <sys/un.h>

#include "shm/setup/report.h"

/* How far an endpoint got with the last request. */
enum endpoint_state {
	ENDPOINT_SILENT,      /* stopped, or not yet enabled */
	ENDPOINT_NOT_POLLING, /* its service thread answered alone */
	ENDPOINT_UNUSED,      /* likewise, and it has no peer */
	ENDPOINT_POLLING,
	ENDPOINT_UNREADABLE, /* it refused, or is of another release */
	ENDPOINT_HIDDEN,     /* gone, or another user's */
};

struct endpoint {
	/* An abstract socket's starts with '@'. */
	char socket[sizeof(((struct sockaddr_un *) 0)->sun_path)];
	int fd; /* while an answer is awaited */
	bool is_listed;
	bool is_foreign;
	pid_t pid; /* 0 in another PID namespace */
	enum endpoint_state state;

	/* Checked, and its texts are terminated; they may hold any byte. */
	struct smr_report *report;

	/* Each second, between the last two full reports; else NAN. */
	double rates[SMR_FIGURE_COUNT];
	struct smr_report *earlier; /* the last full one, less its items */
};

struct survey {
	const char *dir; /* FI_SMR_DIR, or NULL for abstract sockets */
	struct endpoint *endpoints;
	size_t count;
};

/*
 * Asks every endpoint, and waits so long for the slowest. Leaves them in the
 * order of rank and PID. Exits with a message if it cannot look.
 */
void survey_take(struct survey *survey, int wait_ms);
void survey_free(struct survey *survey);

/* The rank of the endpoint with this name, or -1. */
int survey_rank_of(const struct survey *survey, const struct smr_name *name);

#endif
