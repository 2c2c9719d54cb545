/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/shm.h"

#include <stdlib.h>

#include "core/lifecycle.h"
#include "shm/conn_mgr.h"
#include "shm/message.h"
#include "shm/op.h"
#include "shm/poll.h"
#include "shm/setup/ctrl.h"
#include "shm/setup/open.h"
#include "shm/snapshot.h"

static const struct bufpool_attr op_pool = {
	.size = sizeof(struct smr_op),
	.chunk_count = 16,
	.max_count = (size_t) 1 << SMR_ID_BITS,
};

/* Capped, so that what a flood took goes back to the system. */
static const struct bufpool_attr rndv_pool = {
	.size = sizeof(struct smr_shm_rndv),
	.chunk_count = 8,
	.max_count = 1024,
};

static int open_shm(struct smr_transport *transport)
{
	struct smr_shm *shm = smr_shm_of(transport);
	int err = smr_shm_ep_open(&shm->ep);

	shm->header = shm->ep.region.header;
	transport->wait_fd = shm->ep.wake_fd;
	return err;
}

static void rebind(struct smr_transport *transport)
{
	smr_shm_ep_show_counters(&smr_shm_of(transport)->ep);
}

static int contact(struct smr_transport *transport, const struct smr_name *name,
		   uint64_t deadline)
{
	return smr_ctrl_link(&smr_shm_of(transport)->ep, name, deadline);
}

static void progress(struct smr_transport *transport)
{
	smr_progress(smr_shm_of(transport));
}

static bool trywait(struct smr_transport *transport)
{
	return smr_progress_arm(smr_shm_of(transport));
}

static void wake(struct smr_transport *transport, bool always)
{
	struct smr_shm *shm = smr_shm_of(transport);

	if (always)
		smr_wake_send(shm->ep.wake_fd, shm->ep.incarnation);
	else if (smr_bell_ring_summary(shm->header, SMR_BELL_ATTENTION))
		smr_shm_ep_wake(&shm->ep);
}

static void close_shm(struct smr_transport *transport)
{
	struct smr_shm *shm = smr_shm_of(transport);
	struct smr_lock *held = smr_lock(transport->ctx->lock);

	smr_snapshot_log(shm);
	smr_conn_mgr_drop_all(shm);
	smr_unlock(held);
	smr_shm_ep_shut(&shm->ep);
	smr_conn_mgr_await_writers(transport);
}

static void destroy(struct smr_transport *transport)
{
	struct smr_shm *shm = smr_shm_of(transport);

	smr_shm_ep_destroy(&shm->ep);
	bufpool_destroy(&shm->ops);
	bufpool_destroy(&shm->rndv_pool);
	hash_destroy(&shm->rndvs);
	for (int far = 0; far < 2; far++)
		for (int may_cma = 0; may_cma < 2; may_cma++)
			free(shm->shared_tuners[far][may_cma]);
	free(shm->by_channel);
	free(shm->spare_reply);
	free(shm);
}

static const struct smr_transport_ops shm_ops = {
	.open = open_shm,
	.rebind = rebind,
	.contact = contact,
	.connect = smr_conn_mgr_connect,
	.progress = progress,
	.trywait = trywait,
	.wake = wake,
	.disconnect = smr_conn_mgr_disconnect_all,
	.await_writers = smr_conn_mgr_await_writers,
	.close = close_shm,
	.destroy = destroy,
};

/* A child has none of the shared memory, so its polls must not look there. */
static void forked(struct smr_service_client *client)
{
	static struct smr_header silent;
	struct smr_shm *shm = owner_of(client, struct smr_shm, ep.client);

	shm->hot_count = 0;
	shm->self = NULL;
	shm->header = &silent;
	dlist_init(&shm->base.work);
	smr_ep_ctx_disown(shm->base.ctx);
}

struct smr_transport *smr_shm_create(struct smr_ep_ctx *ctx)
{
	struct smr_shm *shm =
		aligned_alloc(CACHE_LINE, align_up(sizeof(*shm), CACHE_LINE));

	if (!shm)
		return NULL;
	*shm = (struct smr_shm){.base = {.ops = &shm_ops, .ctx = ctx},
				.polls_to_review = 1};
	dlist_init(&shm->base.work);
	bufpool_init(&shm->ops, &op_pool);
	bufpool_init(&shm->rndv_pool, &rndv_pool);
	smr_shm_ep_init(&shm->ep, ctx, forked);
	shm->ep.link_size = sizeof(struct smr_shm_conn);
	return &shm->base;
}
