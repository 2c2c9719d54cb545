/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "peer/station.h"

void smr_report_begin(struct smr_report *report,
		      const struct smr_station *station)
{
	*report = (struct smr_report){.magic = SMR_REPORT_MAGIC,
				      .name = station->name,
				      .rank = station->rank,
				      .incarnation = station->incarnation,
				      .time = smr_now()};
	snprintf(report->program, sizeof(report->program), "%s",
		 program_invocation_short_name);
}

int smr_report_request(struct smr_station *station, int fd)
{
	struct smr_report outline;

	smr_report_begin(&outline, station);
	dlist_foreach(&station->links, struct smr_link, link, entry) {
		enum smr_link_state state =
			link->life ? smr_link_state(link) : SMR_LINK_CLOSED;

		outline.figures[SMR_FIGURE_PEERS] += state < SMR_LINK_CLOSED;
		outline.figures[SMR_FIGURE_DEAD_PEERS] +=
			state == SMR_LINK_DEAD;
	}
	/* Relaxed: the bell releases it. */
	atomic_store_explicit(&station->report_due, true, memory_order_relaxed);
	if (smr_bell_ring_summary(station->region.header, SMR_BELL_ATTENTION))
		smr_station_wake(station);
	return smr_socket_send(fd, &outline, sizeof(outline),
			       &(struct smr_fds){0});
}

bool smr_report_take_request(struct smr_station *station)
{
	/* Relaxed: the bell that led here acquired it. */
	return atomic_exchange_explicit(&station->report_due, false,
					memory_order_relaxed);
}
