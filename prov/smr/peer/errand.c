/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/errand.h"

#include <errno.h>
#include <stdlib.h>

#include "heap/segment.h"
#include "peer/contact.h"

struct smr_greeting smr_greeting_of(const struct smr_station *station,
				    enum smr_errand errand)
{
	return (struct smr_greeting){
		.magic = SMR_GREETING_MAGIC,
		.version = SMR_LAYOUT_VERSION,
		.errand = errand,
		.tie = station->tie,
		.from = {.name = station->name,
			 .incarnation = station->incarnation,
			 .incarnation_at = (uintptr_t) &station->incarnation,
			 .journal = station->journal,
			 .rank = station->rank,
			 .is_restored = station->is_restored,
			 .has_fences = smr_service_has_fences()},
		.alias = station->alias,
	};
}

static int offer_link(int fd, const struct smr_link *link,
		      enum smr_errand errand)
{
	struct smr_station *station = link->station;
	struct smr_greeting greeting = smr_greeting_of(station, errand);
	struct smr_fds fds = {{station->region.fd, smr_service_life_fd(),
			       station->region.huge_fd},
			      station->region.huge_size ? 3 : 2};

	greeting.from.ticket = link->ticket;
	greeting.from.channel = link->index;
	return smr_socket_send(fd, &greeting, sizeof(greeting), &fds);
}

static bool keep_alias(struct smr_link *link, const struct smr_name *alias)
{
	free(link->alias);
	link->alias = NULL;
	if (smr_name_equal(alias, &link->peer.name))
		return true;
	link->alias = malloc(sizeof(*alias));
	if (link->alias)
		*link->alias = *alias;
	return link->alias;
}

static int attach(struct smr_link *link, const struct smr_call *call,
		  const struct smr_visit *visit)
{
	if (visit->fds.count < 2 || !visit->greeting.from.ticket ||
	    !smr_name_equal(&visit->greeting.from.name, &link->peer.name))
		return -EPROTO;
	if (!keep_alias(link, &visit->greeting.alias))
		return -ENOMEM;
	link->pid = call->pid;
	return smr_link_attach(link, &visit->greeting.from, &visit->fds);
}

/* When two stations call each other at once, each answer is the other call. */
static int grant_link(struct smr_call *call, const struct smr_visit *visit)
{
	const struct smr_identity *from = &visit->greeting.from;
	struct smr_link *link =
		smr_link_find(call->station, &from->name, from->ticket);
	bool fresh = !link;
	int err;

	if (visit->greeting.tie != call->station->tie)
		return -EISCONN;
	if (link && link->life)
		return 0;
	err = fresh ? smr_link_create(call->station, &from->name, &link) : 0;
	if (err)
		return err;
	err = attach(link, call, visit);
	if (err) {
		if (fresh)
			smr_link_destroy(link);
		return err;
	}
	smr_call_end(link->call);
	/* If this fails, the caller frees its channel and our link closes. */
	return offer_link(call->watch.fd, link, SMR_ERRAND_LINK);
}

static int hand_over(struct smr_call *call, enum smr_errand errand, int fd)
{
	struct smr_greeting greeting = smr_greeting_of(call->station, errand);

	return smr_socket_send(call->watch.fd, &greeting, sizeof(greeting),
			       &(struct smr_fds){{fd}, 1});
}

static int grant_keys(struct smr_call *call, const struct smr_visit *visit)
{
	const struct smr_keys *keys = call->station->keys;

	return keys ? hand_over(call, SMR_ERRAND_KEYS, keys->fd) : -ENOKEY;
}

static int grant_deep(struct smr_call *call, const struct smr_visit *visit)
{
	struct smr_region *region = &call->station->region;
	int err = smr_region_open_deep(region);

	return err ? err : hand_over(call, SMR_ERRAND_DEEP, region->fd);
}

static int grant_report(struct smr_call *call, const struct smr_visit *visit)
{
	int err = smr_report_request(call->station, call->watch.fd);

	call->awaits_report = !err;
	return err;
}

/* For an errand that concerns the incarnation at the end of a link. */
static int ask(int fd, const struct smr_link *link, enum smr_errand errand)
{
	struct smr_greeting greeting = smr_greeting_of(link->station, errand);

	greeting.callee = link->peer.incarnation;
	greeting.segment.base = link->mappings.wanted;
	return smr_socket_send(fd, &greeting, sizeof(greeting),
			       &(struct smr_fds){0});
}

static int take_link(struct smr_call *call, const struct smr_visit *visit)
{
	return attach(call->link, call, visit);
}

static int take_keys(struct smr_call *call, const struct smr_visit *visit)
{
	if (visit->fds.count != 1)
		return -EPROTO;
	return smr_keys_map(&call->link->keys, visit->fds.fd[0]);
}

static int take_deep(struct smr_call *call, const struct smr_visit *visit)
{
	if (visit->fds.count != 1)
		return -EPROTO;
	return smr_deep_pool_map(&call->link->deep, visit->fds.fd[0]);
}

static int grant_segment(struct smr_call *call, const struct smr_visit *visit)
{
	struct smr_greeting greeting =
		smr_greeting_of(call->station, SMR_ERRAND_SEGMENT);
	struct smr_segment *segment = smr_segment_hold(
		(void *) (uintptr_t) visit->greeting.segment.base, 0);
	int err;

	if (!segment)
		return -ENOENT;
	greeting.segment = (struct smr_segment_offer){
		(uintptr_t) segment->base, segment->len, segment->serial,
		segment->slot, !(segment->flags & FI_SMR_READ_ONLY)};
	err = smr_socket_send(
		call->watch.fd, &greeting, sizeof(greeting),
		&(struct smr_fds){{segment->fd, smr_census_fd()}, 2});
	smr_segment_release(segment);
	return err;
}

static int take_segment(struct smr_call *call, const struct smr_visit *visit)
{
	call->station->has_mappings = true;
	return smr_mappings_add(&call->link->mappings, &visit->greeting.segment,
				&visit->fds);
}

static void fail_link(struct smr_link *link, int err)
{
	link->error = err;
	smr_station_post(link->station, link);
}

static void fail_keys(struct smr_link *link, int err)
{
	if (err != -EAGAIN)
		link->keys_error = err;
}

static void fail_deep(struct smr_link *link, int err)
{
	link->deep_refused = err != -EAGAIN;
}

const struct smr_errand_steps smr_errands[SMR_ERRAND_COUNT] = {
	[SMR_ERRAND_LINK] = {offer_link, grant_link, take_link, fail_link},
	[SMR_ERRAND_KEYS] = {ask, grant_keys, take_keys, fail_keys},
	[SMR_ERRAND_REPORT] = {.grant = grant_report},
	[SMR_ERRAND_SEGMENT] = {ask, grant_segment, take_segment,
				smr_mappings_fail},
	[SMR_ERRAND_DEEP] = {ask, grant_deep, take_deep, fail_deep},
};
