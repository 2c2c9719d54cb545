/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PEER_ERRAND_H
#define SMR_PEER_ERRAND_H

/* What the two ends of a call do, for each errand. All under the service lock.
 */

#include "peer/greeting.h"
#include "peer/station.h"

struct smr_call {
	struct smr_watch watch;
	struct dlist entry;
	struct smr_station *station;
	struct smr_link *link; /* NULL if we are the callee */
	enum smr_errand errand;
	pid_t pid;
	uint64_t placed;
	bool awaits_report; /* so it stays open after our answer */
};

/* A greeting as it arrived. */
struct smr_visit {
	struct smr_greeting greeting;
	struct smr_fds fds;
};

struct smr_errand_steps {
	int (*ask)(int fd, const struct smr_link *link, enum smr_errand errand);
	int (*grant)(struct smr_call *call, const struct smr_visit *visit);
	int (*take)(struct smr_call *call, const struct smr_visit *visit);
	void (*fail)(struct smr_link *link, int err);
};

extern const struct smr_errand_steps smr_errands[SMR_ERRAND_COUNT];

struct smr_greeting smr_greeting_of(const struct smr_station *station,
				    enum smr_errand errand);

#endif
