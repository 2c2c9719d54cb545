/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/transports.h"

#include "base/settings.h"
#include "net/choice.h"
#include "net/net.h"
#include "shm/setup/mapping.h"
#include "shm/setup/open.h"
#include "shm/shm.h"

int smr_transports_create(struct smr_ep_ctx *ctx)
{
	ctx->transports[0] = smr_shm_create(ctx);
	return ctx->transports[0] ? 0 : smr_out_of_memory("an endpoint");
}

/* A journal records and replays only what goes through shared memory. */
bool smr_transports_have_carrier(void)
{
	return !smr_settings.journal_dir && smr_carrier_info();
}

int smr_transports_add_network(struct smr_ep_ctx *ctx, struct smr_route *route)
{
	return smr_net_create(ctx, smr_carrier_info(), route,
			      &ctx->transports[1]);
}

void smr_transports_drop_network(struct smr_ep_ctx *ctx)
{
	if (ctx->transports[1])
		ctx->transports[1]->ops->destroy(ctx->transports[1]);
	ctx->transports[1] = NULL;
}

void smr_transports_show_heap(struct smr_keys *keys)
{
	smr_shm_eps_show_heap(keys);
}

void smr_transports_quiesce(struct smr_keys *keys, struct smr_key_entry *entry)
{
	smr_shm_eps_quiesce(keys, entry);
}

size_t smr_transports_mapped_segments(void)
{
	return smr_mapping_count();
}
