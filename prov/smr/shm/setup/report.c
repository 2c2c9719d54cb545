/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "shm/setup/link.h"

void smr_report_begin(struct smr_report *report, const struct smr_shm_ep *shm)
{
	*report = (struct smr_report){.magic = SMR_REPORT_MAGIC,
				      .name = *smr_shm_ep_name(shm),
				      .rank = shm->ctx->rank,
				      .incarnation = shm->incarnation,
				      .time = smr_now()};
	snprintf(report->program, sizeof(report->program), "%s",
		 program_invocation_short_name);
}

int smr_report_request(struct smr_shm_ep *shm, int fd)
{
	struct smr_report outline;

	smr_report_begin(&outline, shm);
	dlist_foreach(&shm->links, struct smr_link, link, entry) {
		enum smr_conn_state state =
			link->liveness ? smr_link_state(link) : SMR_CONN_CLOSED;

		outline.figures[SMR_FIGURE_PEERS] += state < SMR_CONN_CLOSED;
		outline.figures[SMR_FIGURE_DEAD_PEERS] +=
			state == SMR_CONN_DEAD;
	}
	/* Relaxed: the bell releases it. */
	atomic_store_explicit(&shm->report_due, true, memory_order_relaxed);
	if (smr_bell_ring_summary(shm->region.header, SMR_BELL_ATTENTION))
		smr_shm_ep_wake(shm);
	return smr_socket_send(fd, &outline, sizeof(outline),
			       &(struct smr_fds){0});
}

bool smr_report_take_request(struct smr_shm_ep *shm)
{
	/* Relaxed: the bell that led here acquired it. */
	return atomic_exchange_explicit(&shm->report_due, false,
					memory_order_relaxed);
}
