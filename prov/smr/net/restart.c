/* SPDX-License-Identifier: BSD-2-Clause */
/* Closes the carrier's endpoint and opens it again, without losing a packet. */
#include "net/restart.h"

#include "base/fd.h"

/* A live peer answers sooner, even if only its service thread polls. */
#define SILENT_TICKS 5

static void next_epoch(struct smr_net_links *links)
{
	links->epoch++;
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		if (link->said_hello)
			smr_net_link_ask_for_hello(links, link);
}

void smr_net_restart_request(struct smr_net_links *links)
{
	if (links->carrier.ep && dlist_empty(&links->carrier.cancelled))
		links->wants_restart = true;
}

void smr_net_restart_abandon(struct smr_net_links *links)
{
	links->wants_restart = false;
	if (smr_epoch_is_draining(links->epoch))
		next_epoch(links);
}

static bool any_is_silent(struct smr_net_links *links)
{
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		if (link->sent_hello && link->silent_ticks >= SILENT_TICKS &&
		    !smr_net_link_is_confirmed(links, link))
			return true;
	return false;
}

/* Until it has had our HELLO, a peer sends only HELLOs, which may be lost. */
static bool all_are_drained(struct smr_net_links *links)
{
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		if (link->sent_hello && (link->drained_epoch != links->epoch ||
					 smr_net_link_is_sending(link)))
			return false;
	return true;
}

/* The GETs for these pieces are out, and live peers will yet answer them. */
static void repost_pieces(struct smr_carrier *carrier)
{
	dlist_foreach(&carrier->cancelled, struct smr_post, post, entry) {
		const struct smr_net_link *link = post->owner;

		if (post->kind == SMR_POST_PIECE_IN &&
		    link->state == SMR_CONN_OPEN)
			smr_carrier_repost(carrier, post);
	}
}

static void leave_network(struct smr_net_links *links, int err)
{
	smr_tell_user("closed the carrier to take a buffer back from a lost "
		      "peer, and cannot open it again: %s; restart the job",
		      smr_explain(err));
	dlist_foreach(&links->open, struct smr_net_link, link, entry)
		smr_net_link_fail(links, link, "the carrier is closed");
}

static void reopen(struct smr_net_links *links)
{
	int err = smr_carrier_reopen(&links->carrier, &links->route);

	links->wants_restart = false;
	if (err) {
		leave_network(links, err);
	} else {
		SMR_WARN(EP_CTRL, "restarted the carrier, to take a buffer "
				  "back from a lost peer\n");
		repost_pieces(&links->carrier);
	}
	next_epoch(links);
}

/* All traffic goes on while a silent peer has yet to answer or time out. */
void smr_net_restart_advance(struct smr_net_links *links)
{
	bool is_draining = smr_epoch_is_draining(links->epoch);

	if (!links->wants_restart)
		return;
	if (any_is_silent(links)) {
		if (is_draining)
			next_epoch(links);
	} else if (!is_draining) {
		next_epoch(links);
	} else if (all_are_drained(links)) {
		reopen(links);
	}
}
