/* SPDX-License-Identifier: BSD-2-Clause */
/* What is done for all links of a context at once. See link.h. */
#ifndef SMR_NET_LINKS_H
#define SMR_NET_LINKS_H

#include "net/link.h"

/* The caller then sets deliver. The route gets the carrier's address. */
int smr_net_links_open(struct smr_net_links *links, struct fi_info *info,
		       struct smr_route *route);
void smr_net_links_destroy(struct smr_net_links *links);

/*
 * Reads the carrier once, and returns whether anything came. Only the context's
 * progress may have packets delivered; other callers leave them in the inbox.
 */
bool smr_net_links_poll(struct smr_net_links *links, bool delivers);

/* Pings silent peers and gives up on them. Does nothing between two ticks. */
void smr_net_links_tick(struct smr_net_links *links, uint64_t now);

/* Takes a link off the list of ended ones. */
void smr_net_links_retire(struct smr_net_links *links,
			  struct smr_net_link *link);

/* Drops the inbox, for an endpoint that is closing. */
void smr_net_links_drop_inbox(struct smr_net_links *links);

static inline bool smr_net_links_have_news(const struct smr_net_links *links)
{
	return !dlist_empty(&links->inbox) || !dlist_empty(&links->pieces) ||
	       !dlist_empty(&links->ended);
}

/* Reports a packet that is dropped. Only the first goes to standard error. */
void smr_net_links_warn_dropped(struct smr_net_links *links, const char *fault);

#endif
