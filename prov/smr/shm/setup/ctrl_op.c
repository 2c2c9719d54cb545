/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/setup/ctrl_op.h"

#include <errno.h>
#include <stdlib.h>

#include "mem/heap/segment.h"
#include "shm/setup/report.h"

struct smr_ctrl_msg smr_ctrl_msg_of(const struct smr_shm_ep *shm,
				    enum smr_ctrl_op ctrl_op)
{
	const struct smr_ep_ctx *ctx = shm->ctx;

	return (struct smr_ctrl_msg){
		.magic = SMR_CTRL_MSG_MAGIC,
		.version = SMR_LAYOUT_VERSION,
		.ctrl_op = ctrl_op,
		.cm_cookie = ctx->cm_cookie,
		.from = {.name = ctx->listener.name,
			 .incarnation = shm->incarnation,
			 .incarnation_at = (uintptr_t) &shm->incarnation,
			 .journal = ctx->journal.id,
			 .rank = ctx->rank,
			 .is_restored = ctx->journal.position != NULL,
			 .has_fences = smr_service_has_fences()},
		.alias = ctx->alias.text[0] ? ctx->alias : ctx->listener.name,
	};
}

static int offer_link(int fd, const struct smr_link *link,
		      enum smr_ctrl_op ctrl_op)
{
	struct smr_shm_ep *shm = link->shm;
	struct smr_ctrl_msg ctrl_msg = smr_ctrl_msg_of(shm, ctrl_op);
	struct smr_fds fds = {{shm->region.fd, smr_service_liveness_fd(),
			       shm->region.huge_fd},
			      shm->region.huge_size ? 3 : 2};

	ctrl_msg.from.channel_id = link->channel_id;
	ctrl_msg.from.channel = link->index;
	return smr_socket_send(fd, &ctrl_msg, sizeof(ctrl_msg), &fds);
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

static int attach(struct smr_link *link, const struct smr_ctrl_req *req,
		  const struct smr_ctrl_rx *rx)
{
	if (rx->fds.count < 2 || !rx->ctrl_msg.from.channel_id ||
	    !smr_name_equal(&rx->ctrl_msg.from.name, &link->peer.name))
		return -EPROTO;
	if (!keep_alias(link, &rx->ctrl_msg.alias))
		return -ENOMEM;
	link->pid = req->pid;
	return smr_link_attach(link, &rx->ctrl_msg.from, &rx->fds);
}

/*
 * When two endpoints contact each other at once, each request is a reply too.
 */
static int grant_link(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	const struct smr_identity *from = &rx->ctrl_msg.from;
	struct smr_link *link =
		smr_link_find(req->shm, &from->name, from->channel_id);
	bool fresh = !link;
	int err;

	if (rx->ctrl_msg.cm_cookie != req->shm->ctx->cm_cookie)
		return -EISCONN;
	if (link && link->liveness)
		return 0;
	err = fresh ? smr_link_create(req->shm, &from->name, &link) : 0;
	if (err)
		return err;
	err = attach(link, req, rx);
	if (err) {
		if (fresh)
			smr_link_destroy(link);
		return err;
	}
	smr_ctrl_req_end(link->req);
	/* If this fails, the caller frees its channel and our link closes. */
	return offer_link(req->watch.fd, link, SMR_CTRL_OP_LINK);
}

static int hand_over(struct smr_ctrl_req *req, enum smr_ctrl_op ctrl_op, int fd)
{
	struct smr_ctrl_msg ctrl_msg = smr_ctrl_msg_of(req->shm, ctrl_op);

	return smr_socket_send(req->watch.fd, &ctrl_msg, sizeof(ctrl_msg),
			       &(struct smr_fds){{fd}, 1});
}

static int grant_keys(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	const struct smr_keys *keys = req->shm->ctx->keys;

	return keys ? hand_over(req, SMR_CTRL_OP_KEYS, keys->fd) : -ENOKEY;
}

static int grant_bulk(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	struct smr_region *region = &req->shm->region;
	int err = smr_region_open_bulk(region);

	return err ? err : hand_over(req, SMR_CTRL_OP_BULK, region->fd);
}

static int grant_report(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	int err = smr_report_request(req->shm, req->watch.fd);

	req->awaits_report = !err;
	return err;
}

/* For an operation that is meant for the incarnation at the end of a link. */
static int ask(int fd, const struct smr_link *link, enum smr_ctrl_op ctrl_op)
{
	struct smr_ctrl_msg ctrl_msg = smr_ctrl_msg_of(link->shm, ctrl_op);

	ctrl_msg.callee = link->peer.incarnation;
	ctrl_msg.segment.base = link->mappings.wanted;
	return smr_socket_send(fd, &ctrl_msg, sizeof(ctrl_msg),
			       &(struct smr_fds){0});
}

static int take_link(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	return attach(req->link, req, rx);
}

static int take_keys(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	if (rx->fds.count != 1)
		return -EPROTO;
	return smr_keys_map(&req->link->keys, rx->fds.fd[0]);
}

static int take_bulk(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	if (rx->fds.count != 1)
		return -EPROTO;
	return smr_bulk_pool_map(&req->link->bulk, rx->fds.fd[0]);
}

static int grant_segment(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	struct smr_ctrl_msg ctrl_msg =
		smr_ctrl_msg_of(req->shm, SMR_CTRL_OP_SEGMENT);
	struct smr_segment *segment = smr_segment_hold(
		(void *) (uintptr_t) rx->ctrl_msg.segment.base, 0);
	int err;

	if (!segment)
		return -ENOENT;
	ctrl_msg.segment = (struct smr_segment_desc){
		(uintptr_t) segment->base, segment->len, segment->serial,
		segment->slot, !(segment->flags & FI_SMR_READ_ONLY)};
	err = smr_socket_send(
		req->watch.fd, &ctrl_msg, sizeof(ctrl_msg),
		&(struct smr_fds){{segment->fd, smr_segment_table_fd()}, 2});
	smr_segment_release(segment);
	return err;
}

static int take_segment(struct smr_ctrl_req *req, const struct smr_ctrl_rx *rx)
{
	req->shm->has_mappings = true;
	return smr_mappings_add(&req->link->mappings, &rx->ctrl_msg.segment,
				&rx->fds);
}

static void fail_link(struct smr_link *link, int err)
{
	link->error = err;
	smr_shm_ep_add_pending(link->shm, link);
}

static void fail_keys(struct smr_link *link, int err)
{
	if (err != -EAGAIN)
		link->keys_error = err;
}

static void fail_segment(struct smr_link *link, int err)
{
	smr_mappings_fail(&link->mappings,
			  smr_link_is_gone(link) ? NULL : &link->peer.name,
			  err);
}

static void fail_bulk(struct smr_link *link, int err)
{
	link->bulk_refused = err != -EAGAIN;
}

const struct smr_ctrl_op_steps smr_ctrl_ops[SMR_CTRL_OP_COUNT] = {
	[SMR_CTRL_OP_LINK] = {offer_link, grant_link, take_link, fail_link},
	[SMR_CTRL_OP_KEYS] = {ask, grant_keys, take_keys, fail_keys},
	[SMR_CTRL_OP_REPORT] = {.grant = grant_report},
	[SMR_CTRL_OP_SEGMENT] = {ask, grant_segment, take_segment,
				 fail_segment},
	[SMR_CTRL_OP_BULK] = {ask, grant_bulk, take_bulk, fail_bulk},
};
