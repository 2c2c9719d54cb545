/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Scalable endpoints. The transmit and receive contexts of one index form a
 * pair, which shares one internal endpoint. Pairs are independent. Pair 0 has
 * the scalable endpoint's name; the others' names derive from it.
 */
#include "api/sep.h"

#include <stdlib.h>
#include <string.h>

#include "api/alias.h"
#include "api/compat.h"
#include "api/ep_bind.h"
#include "api/ep_open.h"
#include "api/ep_opt.h"
#include "api/info_check.h"
#include "api/nosys.h"
#include "api/object.h"
#include "base/log.h"
#include "core/lifecycle.h"

/*
 * Some programs, such as libfabric's own example, treat -FI_EAGAIN from an idle
 * context as failure. So a first send waits this long for the connection.
 */
#define CONTACT_TIMEOUT SMR_SEC

struct ctx_pair {
	struct smr_ep *ep; /* NULL until a context is opened */
	uint64_t open;	   /* FI_TRANSMIT, FI_RECV */
};

struct smr_sep {
	struct smr_ep_fid ep_fid; /* on pair 0, serving neither direction */
	struct fi_info *info;
	size_t tx_count;
	size_t rx_count;
	atomic_int refs; /* open contexts */

	pthread_mutex_t lock; /* for all control calls on it and its contexts */
	bool name_is_fixed;
	size_t min_multi_recv; /* for pairs yet to be opened */
	struct ctx_pair pairs[];
};

struct context {
	struct smr_ep_fid ep_fid;
	struct smr_sep *sep;
	struct ctx_pair *pair;
};

static struct smr_sep *sep_of(struct fid *fid)
{
	return owner_of(fid, struct smr_sep, ep_fid.fid.fid);
}

static struct context *context_of(struct fid *fid)
{
	return owner_of(fid, struct context, ep_fid.fid.fid);
}

static int context_close(struct fid *fid)
{
	struct context *context = context_of(fid);
	uint64_t direction = context->ep_fid.directions;
	int err = smr_aliases_check_none(&context->ep_fid);
	struct smr_ep *ep = context->ep_fid.ep;
	struct smr_sep *sep = context->sep;

	if (err)
		return err;
	pthread_mutex_lock(&sep->lock);
	smr_ep_close_direction(ep, direction);
	pthread_mutex_unlock(&sep->lock);
	if (!smr_member_is_inherited(&ep->member))
		smr_ep_ctx_await_writers(&ep->ctx);
	pthread_mutex_lock(&sep->lock);
	context->pair->open &= ~direction;
	pthread_mutex_unlock(&sep->lock);
	smr_ref_put(&sep->refs);
	free(context);
	return 0;
}

static int context_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct smr_sep *sep = context_of(fid)->sep;
	int err;

	pthread_mutex_lock(&sep->lock);
	err = smr_ep_bind(fid, other, flags);
	pthread_mutex_unlock(&sep->lock);
	return err;
}

static int context_enable(struct context *context)
{
	struct smr_sep *sep = context->sep;
	struct smr_ep *ep = context->ep_fid.ep;
	struct smr_av *av;
	int err = 0;

	pthread_mutex_lock(&sep->lock);
	av = sep->ep_fid.ep->av;
	if (av && !ep->av)
		err = smr_ep_bind(&ep->ep_fid.fid.fid, &av->fid.fid, 0);
	if (!err)
		err = smr_ep_enable(&context->ep_fid);
	pthread_mutex_unlock(&sep->lock);
	return err;
}

static int context_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ?
		       context_enable(context_of(fid)) :
		       smr_ep_fid_control(smr_ep_fid_at(fid), command, arg);
}

static int pair_ops_open(struct fid *fid, const char *name, uint64_t flags,
			 void **ops, void *context)
{
	return fi_open_ops(&smr_ep_of(fid)->ep_fid.fid.fid, name, flags, ops,
			   context);
}

static struct fi_ops context_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = context_close,
	.bind = context_bind,
	.control = context_control,
	.ops_open = pair_ops_open,
};

static struct fi_ops_cm context_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = smr_no_setname,
	.getname = smr_ep_getname,
	SMR_NO_CONNECTIONS,
};

/* A pair that only transmits keeps its generated name: no peer needs it. */
static int open_pair(struct smr_sep *sep, size_t index)
{
	struct smr_ep *first = sep->ep_fid.ep, *ep;
	struct smr_name name;
	int err = smr_ep_create(&first->member.domain->fid, sep->info, &ep);

	if (err)
		return err;
	smr_name_of_context(&name, &first->addr.name, index);
	if (index < sep->rx_count)
		err = smr_listener_claim(&ep->ctx.listener, &name);
	if (err) {
		fi_close(&ep->ep_fid.fid.fid);
		return err;
	}
	ep->addr = first->addr;
	ep->ctx.alias = first->addr.name;
	ep->ctx.srx->min_multi_recv = sep->min_multi_recv;
	sep->pairs[index].ep = ep;
	return 0;
}

static int take_pair(struct smr_sep *sep, size_t index, uint64_t direction)
{
	struct ctx_pair *pair = &sep->pairs[index];
	int err = 0;

	pthread_mutex_lock(&sep->lock);
	if (pair->open & direction)
		err = smr_refuse(-FI_EBUSY, "the context is open already");
	else if (!pair->ep)
		err = open_pair(sep, index);
	if (!err) {
		pair->open |= direction;
		sep->name_is_fixed = true;
	}
	pthread_mutex_unlock(&sep->lock);
	return err;
}

static int check_index(const struct smr_sep *sep, int index, uint64_t direction)
{
	bool transmit = direction == FI_TRANSMIT;
	size_t count = transmit ? sep->tx_count : sep->rx_count;

	if (index >= 0 && (size_t) index < count)
		return 0;
	SMR_WARN(EP_CTRL,
		 "there is no context %d: the endpoint was opened with "
		 "ep_attr->%s_ctx_cnt of %zu\n",
		 index, transmit ? "tx" : "rx", count);
	return -FI_EINVAL;
}

static void apply_attr(struct smr_ep_ctx *ctx, const struct fi_info *attr)
{
	struct smr_lock *held = smr_lock(ctx->lock);

	ctx->config.timeout = CONTACT_TIMEOUT;
	if (attr->tx_attr)
		ctx->config.order |= attr->tx_attr->msg_order;
	if (attr->tx_attr && attr->tx_attr->size)
		ctx->config.tx_size = attr->tx_attr->size;
	smr_unlock(held);
}

/* The info holds the attributes of the one direction that is wanted. */
static int open_context(struct smr_sep *sep, int index,
			const struct fi_info *attr, struct fid_ep **out,
			void *app_context)
{
	uint64_t direction = attr->caps;
	int err = check_index(sep, index, direction);
	struct context *context;

	if (!err)
		err = smr_info_check_endpoint(attr);
	if (err)
		return err;
	context = smr_calloc_lines(sizeof(*context));
	if (!context)
		return smr_out_of_memory("a context");
	err = take_pair(sep, index, direction);
	if (err) {
		free(context);
		return err;
	}
	context->sep = sep;
	context->pair = &sep->pairs[index];
	apply_attr(&context->pair->ep->ctx, attr);
	smr_ep_fid_init(&context->ep_fid, &context->pair->ep->ctx, direction,
			attr);
	smr_fid_init(&context->ep_fid.fid.fid,
		     direction == FI_RECV ? FI_CLASS_RX_CTX : FI_CLASS_TX_CTX,
		     &context_fid_ops, app_context);
	context->ep_fid.fid.cm = &context_cm_ops;
	context->ep_fid.ep = context->pair->ep;
	context->ep_fid.is_disabled = true;
	smr_ep_fid_configure(&context->ep_fid);
	smr_ref_get(&sep->refs);
	*out = &context->ep_fid.fid;
	return 0;
}

static int sep_tx_ctx(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
		      struct fid_ep **out, void *context)
{
	struct smr_sep *sep = sep_of(&fid->fid);
	struct fi_info info = {.caps = FI_TRANSMIT,
			       .tx_attr = attr ? attr : sep->info->tx_attr};

	return open_context(sep, index, &info, out, context);
}

static int sep_rx_ctx(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
		      struct fid_ep **out, void *context)
{
	struct smr_sep *sep = sep_of(&fid->fid);
	struct fi_info info = {.caps = FI_RECV,
			       .rx_attr = attr ? attr : sep->info->rx_attr};

	return open_context(sep, index, &info, out, context);
}

static int sep_setname(struct fid *fid, void *addr, size_t len)
{
	if (sep_of(fid)->name_is_fixed)
		return smr_refuse(-FI_EOPBADSTATE,
				  "call fi_setname before opening a context");
	return smr_ep_setname(fid, addr, len);
}

static int sep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (!other ||
	    (other->fclass != FI_CLASS_AV && other->fclass != FI_CLASS_EQ))
		return smr_refuse(
			-FI_EINVAL,
			"a scalable endpoint binds to an address vector "
			"and an event queue; bind the rest to contexts");
	return smr_ep_bind(&smr_ep_of(fid)->ep_fid.fid.fid, other, flags);
}

static int sep_setopt(struct fid *fid, int level, int name, const void *value,
		      size_t len)
{
	struct smr_sep *sep = sep_of(fid);
	int err = smr_ep_setopt(fid, level, name, value, len);

	if (err || name != FI_OPT_MIN_MULTI_RECV)
		return err;
	pthread_mutex_lock(&sep->lock);
	memcpy(&sep->min_multi_recv, value, len);
	for (size_t i = 1; i < sep->rx_count; i++)
		if (sep->pairs[i].ep)
			smr_ep_setopt(&sep->pairs[i].ep->ep_fid.fid.fid, level,
				      name, value, len);
	pthread_mutex_unlock(&sep->lock);
	return 0;
}

/* Each context is enabled by itself. */
static int sep_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static void destroy(struct smr_sep *sep)
{
	for (size_t i = 0; i < MAX(sep->tx_count, sep->rx_count); i++)
		if (sep->pairs[i].ep)
			fi_close(&sep->pairs[i].ep->ep_fid.fid.fid);
	fi_freeinfo(sep->info);
	pthread_mutex_destroy(&sep->lock);
	free(sep);
}

static int sep_close(struct fid *fid)
{
	int err = smr_ref_check_idle(&sep_of(fid)->refs, "scalable endpoint");

	if (!err)
		destroy(sep_of(fid));
	return err;
}

static struct fi_ops sep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = sep_close,
	.bind = sep_bind,
	.control = sep_control,
	.ops_open = smr_no_ops_open,
};

static SMR_WITH_SPARE(fi_ops_ep) sep_ops = {
	.ops = {.size = sizeof(struct fi_ops_ep),
		.cancel = smr_no_cancel,
		.getopt = smr_ep_getopt,
		.setopt = sep_setopt,
		.tx_ctx = sep_tx_ctx,
		.rx_ctx = sep_rx_ctx,
		.rx_size_left = smr_no_size_left,
		.tx_size_left = smr_no_size_left},
	.spare = smr_no_spare,
};

static struct fi_ops_cm sep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = sep_setname,
	.getname = smr_ep_getname,
	SMR_NO_CONNECTIONS,
};

static int count_contexts(const struct fi_info *info, size_t *tx, size_t *rx)
{
	int err = smr_info_check_endpoint(info);

	if (err)
		return err;
	*tx = info->ep_attr ? MAX(info->ep_attr->tx_ctx_cnt, 1) : 1;
	*rx = info->ep_attr ? MAX(info->ep_attr->rx_ctx_cnt, 1) : 1;
	if (smr_info_ep_type(info) == FI_EP_MSG ||
	    MAX(*tx, *rx) == FI_SHARED_CONTEXT)
		return smr_refuse(-FI_EINVAL,
				  "a scalable endpoint can have neither "
				  "a connection nor shared contexts");
	return 0;
}

int smr_sep_open(struct fid_domain *domain, struct fi_info *info,
		 struct fid_ep **out, void *context)
{
	size_t tx, rx;
	int err = count_contexts(info, &tx, &rx);
	struct smr_sep *sep;
	struct fid_ep *first;

	if (err)
		return err;
	sep = calloc(1, sizeof(*sep) + MAX(tx, rx) * sizeof(struct ctx_pair));
	if (!sep)
		return smr_out_of_memory("a scalable endpoint");
	pthread_mutex_init(&sep->lock, NULL);
	sep->tx_count = tx;
	sep->rx_count = rx;
	sep->min_multi_recv = SMR_MIN_MULTI_RECV;
	sep->info = fi_dupinfo(info);
	err = sep->info ? smr_ep_open(domain, info, &first, NULL) : -FI_ENOMEM;
	if (err) {
		destroy(sep);
		return err;
	}
	sep->pairs[0].ep = smr_ep_of(&first->fid);
	smr_ep_fid_init(&sep->ep_fid, &sep->pairs[0].ep->ctx, 0, info);
	smr_fid_init(&sep->ep_fid.fid.fid, FI_CLASS_SEP, &sep_fid_ops, context);
	sep->ep_fid.fid.ops = &sep_ops.ops;
	sep->ep_fid.fid.cm = &sep_cm_ops;
	sep->ep_fid.ep = sep->pairs[0].ep;
	smr_ep_fid_configure(&sep->ep_fid);
	*out = &sep->ep_fid.fid;
	return 0;
}
