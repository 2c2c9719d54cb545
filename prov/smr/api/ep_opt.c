/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/ep_opt.h"

#include <limits.h>
#include <string.h>

#include "api/cm_sock.h"
#include "api/compat.h"
#include "api/ep_fid.h"
#include "api/nosys.h"
#include "core/mpich.h"
#include "core/trigger.h"
#include "mem/hmem/device.h"

/* False if the option is not a size. */
static bool size_option(const struct smr_ep_ctx *ctx, int name, size_t *size)
{
	switch (name) {
	case FI_OPT_MIN_MULTI_RECV:
		*size = ctx->srx->min_multi_recv;
		return true;
	case SMR_OPT_MAX_MSG_SIZE:
	case SMR_OPT_MAX_TAGGED_SIZE:
	case SMR_OPT_MAX_RMA_SIZE:
		*size = SSIZE_MAX;
		return true;
	case SMR_OPT_MAX_ATOMIC_SIZE:
		*size = SMR_INJECT_MAX;
		return true;
	case SMR_OPT_INJECT_MSG_SIZE:
	case SMR_OPT_INJECT_TAGGED_SIZE:
	case SMR_OPT_INJECT_RMA_SIZE:
	case SMR_OPT_INJECT_ATOMIC_SIZE:
		*size = ctx->config.inject_size;
		return true;
	default:
		return false;
	}
}

int smr_option_give(size_t size, void *value, size_t *len)
{
	size_t room = *len;

	*len = sizeof(size);
	if (room < sizeof(size))
		return -FI_ETOOSMALL;
	memcpy(value, &size, sizeof(size));
	return 0;
}

int smr_ep_getopt(struct fid *fid, int level, int name, void *value,
		  size_t *len)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_at(fid)->ctx;
	size_t size;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == FI_OPT_CM_DATA_SIZE && ctx->config.connected)
		return smr_option_give(SMR_CM_DATA_MAX, value, len);
	return size_option(ctx, name, &size) ?
		       smr_option_give(size, value, len) :
		       -FI_ENOPROTOOPT;
}

/* Accepts a lower limit without enforcing it. */
static int set_size(struct smr_ep_ctx *ctx, int name, size_t size, size_t limit)
{
	struct smr_lock *held;

	if (name != FI_OPT_MIN_MULTI_RECV) {
		if (size <= limit)
			return 0;
		SMR_WARN(EP_CTRL, "option %d is at most %zu\n", name, limit);
		return -FI_EINVAL;
	}
	held = smr_lock(ctx->lock);
	ctx->srx->min_multi_recv = size;
	smr_unlock(held);
	return 0;
}

/* The driver is smr's only way to a GPU, unless the application copies. */
static int permit_cuda(const struct smr_ep_ctx *ctx, bool is_permitted)
{
	if (is_permitted || !ctx->hmem || !smr_hmem_uses_cuda(ctx->hmem))
		return 0;
	SMR_WARN(EP_CTRL,
		 "smr reaches a GPU through the CUDA API; to forbid that, "
		 "first give the domain FI_SET_OPS_HMEM_OVERRIDE\n");
	return -FI_EOPNOTSUPP;
}

int smr_ep_setopt(struct fid *fid, int level, int name, const void *value,
		  size_t len)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_at(fid)->ctx;
	size_t size, limit;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == SMR_OPT_CUDA_API_PERMITTED && len == sizeof(bool))
		return permit_cuda(ctx, *(const bool *) value);
	if (name == SMR_OPT_SHARED_MEMORY_PERMITTED && len == sizeof(bool))
		return *(const bool *) value ? 0 : -FI_EOPNOTSUPP;
	if (!size_option(ctx, name, &limit))
		return -FI_ENOPROTOOPT;
	if (len != sizeof(size)) {
		SMR_WARN(EP_CTRL, "option %d takes a size_t\n", name);
		return -FI_EINVAL;
	}
	memcpy(&size, value, sizeof(size));
	return set_size(ctx, name, size, limit);
}

static ssize_t ep_fid_cancel(struct fid *fid, void *context)
{
	struct smr_ep_ctx *ctx = smr_ep_fid_at(fid)->ctx;
	struct smr_lock *held = smr_lock(ctx->lock);

	if (ctx->state == SMR_EP_CTX_OPEN && !smr_trigger_cancel(ctx, context))
		smr_recv_cancel(ctx, context);
	smr_unlock(held);
	if (ctx->config.serves_mpich && ctx->state == SMR_EP_CTX_OPEN)
		smr_mpich_finish_receive(ctx, context);
	return 0;
}

static SMR_WITH_SPARE(fi_ops_ep) ep_fid_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = ep_fid_cancel,
		.getopt = smr_ep_getopt,
		.setopt = smr_ep_setopt,
		SMR_NO_EP_CONTEXTS},
	.spare = smr_no_spare,
};

struct fi_ops_ep *const smr_ep_ops = &ep_fid_ops.ops;
