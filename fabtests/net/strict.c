/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The provider "strict" is tcp with the demands of real network cards, and it
 * aborts when one is ignored. It wants FI_CONTEXT2 and registered buffers that
 * are bound to the endpoint. It has tiny queues, short messages, 32-bit tags
 * and no wait object, and it reports completions out of order. Variables in the
 * environment make it worse:
 *
 *	FT_LOSE_FIRST	each endpoint loses its first message
 *	FT_NO_CANCEL	fi_cancel does nothing
 *	FT_NEW_ADDRESS	an endpoint cannot choose its address
 *
 * It hands out tcp's own objects, with some of their calls replaced.
 */
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "tcp.h"

#define MAX_MSG_SIZE 10000
#define INJECT_SIZE (getenv("FT_LOSE_FIRST") ? 256 : 72)
#define QUEUE_SIZE 12
#define TAG_FORMAT 0xaaaaaaaaULL
#define MR_MODE (FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED)
#define SCRIBBLE 0x5c

#define DEMAND(condition) ((condition) ? (void) 0 : refuse(#condition))

struct region {
	struct fid_mr fid;
	struct domain *domain;
	const char *start;
	size_t len;
	uint64_t access;
	unsigned endpoint; /* the number of the one it is bound to, or 0 */
	bool is_enabled;
	unsigned users;
};

struct operation {
	void *context;
	struct region *region;
};

/* A copy of a table of calls, with room for those of a newer libfabric. */
#define TABLE(type)                \
	struct {                   \
		struct type *real; \
		struct type ours;  \
		void *newer[32];   \
	}

/* A domain is the context of itself, its one queue and its one open endpoint.
 */
struct domain {
	struct fi_info *info;
	atomic_bool is_busy;
	bool has_lost;
	unsigned endpoints; /* opened so far */
	unsigned regions;
	uint64_t last_key;
	struct operation sends[QUEUE_SIZE], recvs[QUEUE_SIZE];
	TABLE(fi_ops) fid, ep_fid;
	TABLE(fi_ops_domain) ops;
	TABLE(fi_ops_cq) cq;
	TABLE(fi_ops_ep) ep;
	TABLE(fi_ops_msg) msg;
	TABLE(fi_ops_tagged) tagged;
};

#define REPLACE(table, pointer)                                    \
	((table).real = (pointer),                                 \
	 memcpy((char *) &(table) + sizeof((table).real), pointer, \
		(pointer)->size),                                  \
	 (pointer) = &(table).ours)

static void refuse(const char *condition)
{
	fprintf(stderr, "strict: false: %s\n", condition);
	abort();
}

/* FI_THREAD_DOMAIN: no two threads may be inside at once. */
static struct domain *enter(struct fid *fid)
{
	struct domain *domain = fid->context;

	/* Relaxed, so that it hides no race from ThreadSanitizer. */
	DEMAND(!atomic_exchange_explicit(&domain->is_busy, true,
					 memory_order_relaxed));
	return domain;
}

static ssize_t leave(struct domain *domain, ssize_t ret)
{
	/* Relaxed, as above. */
	atomic_store_explicit(&domain->is_busy, false, memory_order_relaxed);
	return ret;
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *) fid;

	DEMAND(!region->users);
	region->domain->regions--;
	free(region);
	return 0;
}

static int region_bind(struct fid *fid, struct fid *ep, uint64_t flags)
{
	struct region *region = (struct region *) fid;

	DEMAND(ep->fclass == FI_CLASS_EP && !region->is_enabled);
	region->endpoint = region->domain->endpoints;
	return 0;
}

static int region_control(struct fid *fid, int command, void *arg)
{
	struct region *region = (struct region *) fid;

	DEMAND(command == FI_ENABLE && region->endpoint);
	region->is_enabled = true;
	return 0;
}

static int region_open(struct fid *fid, const void *buf, size_t len,
		       uint64_t access, uint64_t offset, uint64_t key,
		       uint64_t flags, struct fid_mr **mr, void *context)
{
	static struct fi_ops ops = {.size = sizeof(ops),
				    .close = region_close,
				    .bind = region_bind,
				    .control = region_control};
	struct domain *domain = enter(fid);
	struct region *region = malloc(sizeof(*region));

	DEMAND(region && len && !(access & (FI_REMOTE_READ | FI_REMOTE_WRITE)));
	DEMAND(key > domain->last_key);
	*region = (struct region){
		.fid = {{FI_CLASS_MR, context, &ops}, region, key},
		.domain = domain,
		.start = buf,
		.len = len,
		.access = access,
	};
	domain->last_key = key;
	domain->regions++;
	*mr = &region->fid;
	return (int) leave(domain, 0);
}

static struct operation *find(struct operation *queue, const void *context)
{
	for (int i = 0; i < QUEUE_SIZE; i++)
		if (queue[i].context == context)
			return &queue[i];
	return NULL;
}

/* Checks a call, and takes a place in the queue for it. */
static struct operation *begin(struct domain *domain, uint64_t access,
			       struct iovec buffer, struct region *region,
			       void *context)
{
	struct operation *operation =
		find(access == FI_SEND ? domain->sends : domain->recvs, NULL);
	const char *start = buffer.iov_base;

	DEMAND(operation && buffer.iov_len <= MAX_MSG_SIZE);
	DEMAND(context && !find(domain->sends, context) &&
	       !find(domain->recvs, context));
	DEMAND(region || !buffer.iov_len);
	if (region) {
		DEMAND(region->is_enabled && region->access & access);
		DEMAND(region->endpoint == domain->endpoints);
		DEMAND(start >= region->start &&
		       start + buffer.iov_len <= region->start + region->len);
		region->users++;
	}
	memset(context, SCRIBBLE, sizeof(struct fi_context2));
	*operation = (struct operation){context, region};
	return operation;
}

static void end(struct operation *operation)
{
	const unsigned char *context = operation->context;

	for (size_t i = 0; i < sizeof(struct fi_context2); i++)
		DEMAND(context[i] == SCRIBBLE);
	if (operation->region)
		operation->region->users--;
	operation->context = NULL;
}

static ssize_t settle(struct domain *domain, struct operation *operation,
		      ssize_t ret)
{
	if (ret)
		end(operation);
	return leave(domain, ret);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t addr, void *context)
{
	struct domain *domain = enter(&ep->fid);
	struct operation *operation =
		begin(domain, FI_RECV, (struct iovec){buf, len}, desc, context);

	return settle(
		domain, operation,
		domain->msg.real->recv(ep, buf, len, NULL, addr, context));
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len,
			void *desc, fi_addr_t addr, void *context)
{
	struct domain *domain = enter(&ep->fid);
	struct operation *operation =
		begin(domain, FI_SEND, (struct iovec){(void *) buf, len}, desc,
		      context);

	return settle(
		domain, operation,
		domain->msg.real->send(ep, buf, len, NULL, addr, context));
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t addr)
{
	struct domain *domain = enter(&ep->fid);

	DEMAND(len <= INJECT_SIZE);
	if (getenv("FT_LOSE_FIRST") && !domain->has_lost) {
		domain->has_lost = true;
		return leave(domain, 0);
	}
	return leave(domain, domain->msg.real->inject(ep, buf, len, addr));
}

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, uint64_t ignore,
			   void *context)
{
	struct domain *domain = enter(&ep->fid);
	struct operation *operation =
		begin(domain, FI_RECV, (struct iovec){buf, len}, desc, context);

	DEMAND(tag <= UINT32_MAX);
	return settle(domain, operation,
		      domain->tagged.real->recv(ep, buf, len, NULL, addr, tag,
						ignore, context));
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t addr, uint64_t tag,
			   void *context)
{
	struct domain *domain = enter(&ep->fid);
	struct operation *operation =
		begin(domain, FI_SEND, (struct iovec){(void *) buf, len}, desc,
		      context);

	DEMAND(tag <= UINT32_MAX);
	return settle(domain, operation,
		      domain->tagged.real->send(ep, buf, len, NULL, addr, tag,
						context));
}

static void complete(struct domain *domain, const void *context)
{
	struct operation *operation = find(domain->sends, context);

	if (!operation)
		operation = find(domain->recvs, context);
	if (operation && context)
		end(operation);
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	struct domain *domain = enter(&cq->fid);
	ssize_t got = domain->cq.real->read(cq, buf, count);
	struct fi_cq_msg_entry *entries = buf;

	for (ssize_t i = 0; i < got; i++)
		complete(domain, entries[i].op_context);
	for (ssize_t i = 0; i < got / 2; i++) {
		struct fi_cq_msg_entry first = entries[i];

		entries[i] = entries[got - 1 - i];
		entries[got - 1 - i] = first;
	}
	return leave(domain, got);
}

static ssize_t cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry,
			  uint64_t flags)
{
	struct domain *domain = enter(&cq->fid);
	ssize_t got = domain->cq.real->readerr(cq, entry, flags);

	if (got == 1)
		complete(domain, entry->op_context);
	return leave(domain, got);
}

static int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr,
		   struct fid_cq **cq, void *context)
{
	struct domain *domain = fid->fid.context;

	if (attr->wait_obj != FI_WAIT_NONE)
		return -FI_ENOSYS;
	DEMAND(attr->format == FI_CQ_FORMAT_MSG);
	DEMAND(!domain->ops.real->cq_open(fid, attr, cq, domain));
	REPLACE(domain->cq, (*cq)->ops);
	domain->cq.ours.read = cq_read;
	domain->cq.ours.readerr = cq_readerr;
	return 0;
}

static int ep_close(struct fid *fid)
{
	struct domain *domain = enter(fid);

	for (int i = 0; i < QUEUE_SIZE; i++) {
		complete(domain, domain->sends[i].context);
		complete(domain, domain->recvs[i].context);
	}
	return (int) leave(domain, domain->ep_fid.real->close(fid));
}

static ssize_t ignore_cancel(struct fid *fid, void *context)
{
	return 0;
}

/* tcp comes here too, for the connections behind the endpoint. */
static int ep_open(struct fid_domain *fid, struct fi_info *info,
		   struct fid_ep **ep, void *context)
{
	struct domain *domain = fid->fid.context;

	if (info->ep_attr->type != FI_EP_RDM)
		return domain->ops.real->endpoint(fid, info, ep, context);
	if (!getenv("FT_NEW_ADDRESS"))
		memcpy(domain->info->src_addr, info->src_addr,
		       domain->info->src_addrlen);
	DEMAND(!domain->ops.real->endpoint(fid, domain->info, ep, domain));
	domain->endpoints++;
	REPLACE(domain->ep, (*ep)->ops);
	if (getenv("FT_NO_CANCEL"))
		domain->ep.ours.cancel = ignore_cancel;
	REPLACE(domain->ep_fid, (*ep)->fid.ops);
	REPLACE(domain->msg, (*ep)->msg);
	REPLACE(domain->tagged, (*ep)->tagged);
	domain->ep_fid.ours.close = ep_close;
	domain->msg.ours = (struct fi_ops_msg){
		.recv = msg_recv, .send = msg_send, .inject = msg_inject};
	domain->tagged.ours = (struct fi_ops_tagged){.recv = tagged_recv,
						     .send = tagged_send};
	return 0;
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = fid->context;

	DEMAND(!domain->regions && !domain->fid.real->close(fid));
	fi_freeinfo(domain->info);
	free(domain);
	return 0;
}

static TABLE(fi_ops_fabric) fabric_ops;

static int domain_open(struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **out, void *context)
{
	static struct fi_ops_mr mr_ops = {.size = sizeof(mr_ops),
					  .reg = region_open};
	struct domain *domain = calloc(1, sizeof(*domain));

	DEMAND(domain && (domain->info = ft_find_tcp()));
	DEMAND(!fabric_ops.real->domain(fabric, domain->info, out, domain));
	REPLACE(domain->fid, (*out)->fid.ops);
	REPLACE(domain->ops, (*out)->ops);
	domain->fid.ours.close = domain_close;
	domain->ops.ours.cq_open = cq_open;
	domain->ops.ours.endpoint = ep_open;
	(*out)->mr = &mr_ops;
	return 0;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		       void *context)
{
	struct fi_info *info = ft_find_tcp();

	DEMAND(info && !fi_fabric(info->fabric_attr, fabric, context));
	fi_freeinfo(info);
	REPLACE(fabric_ops, (*fabric)->ops);
	fabric_ops.ours.domain = domain_open;
	return 0;
}

static int getinfo(uint32_t version, const char *node, const char *service,
		   uint64_t flags, const struct fi_info *hints,
		   struct fi_info **out)
{
	const char *name = hints && hints->fabric_attr ?
				   hints->fabric_attr->prov_name :
				   NULL;
	struct fi_info *info;

	if (!name || strcmp(name, "strict") != 0 ||
	    !(hints->mode & FI_CONTEXT2) ||
	    (hints->domain_attr->mr_mode & MR_MODE) != MR_MODE ||
	    !(info = ft_find_tcp()))
		return -FI_ENODATA;
	/* libfabric puts in the name of the provider that answered. */
	free(info->fabric_attr->prov_name);
	info->fabric_attr->prov_name = NULL;
	info->mode = FI_CONTEXT2;
	info->domain_attr->mr_mode = MR_MODE;
	info->ep_attr->max_msg_size = MAX_MSG_SIZE;
	info->ep_attr->mem_tag_format = TAG_FORMAT;
	info->tx_attr->inject_size = INJECT_SIZE;
	info->tx_attr->size = info->rx_attr->size = QUEUE_SIZE;
	*out = info;
	return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	static struct fi_provider provider = {.version = FI_VERSION(1, 0),
					      .name = "strict",
					      .getinfo = getinfo,
					      .fabric = fabric_open};

	provider.fi_version = fi_version();
	return &provider;
}
