/* SPDX-License-Identifier: BSD-2-Clause */
#include "endpoint.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"
#include "case.h"

#define MAX_ENDPOINTS 1024

/* Unlike FT_OK, leaves the test's own line as the place of the failure. */
#define MUST(call) ft_check_return(call, 0, #call)

struct ep_set {
	struct ft_ep *member[MAX_ENDPOINTS];
	size_t count;
};

static _Thread_local struct ep_set opened, driven;

static void set_remove(struct ep_set *set, struct ft_ep *ep)
{
	size_t kept = 0;

	for (size_t i = 0; i < set->count; i++)
		if (set->member[i] != ep)
			set->member[kept++] = set->member[i];
	set->count = kept;
}

static void set_add(struct ep_set *set, struct ft_ep *ep)
{
	if (set->count == MAX_ENDPOINTS)
		ft_fail("more than %d endpoints in a thread", MAX_ENDPOINTS);
	set->member[set->count++] = ep;
}

void ft_drive(struct ft_ep *ep, bool on)
{
	set_remove(&driven, ep);
	if (on)
		set_add(&driven, ep);
}

void ft_drive_none(void)
{
	driven.count = 0;
}

bool ft_progress(void)
{
	for (size_t i = 0; i < driven.count; i++)
		if (driven.member[i]->rx.fid)
			fi_cq_read(driven.member[i]->rx.fid, NULL, 0);
	sched_yield();
	return driven.count;
}

void ft_name(char name[FT_NAME_SIZE], const char *label)
{
	memset(name, 0, FT_NAME_SIZE);
	snprintf(name, FT_NAME_SIZE, "fi_smr://ft-%lx-%s", ft_board->run_id,
		 label);
}

struct fi_info *ft_hints(const struct ft_options *options)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		ft_fail("no memory for hints");
	hints->caps = options->caps ? options->caps : FI_MSG | FI_TAGGED;
	hints->fabric_attr->prov_name = strdup(ft_provider);
	hints->domain_attr->threading = options->threading;
	hints->domain_attr->data_progress = options->progress;
	hints->domain_attr->av_type = options->av_type;
	hints->domain_attr->mr_mode = options->mr_mode;
	hints->ep_attr->type = options->type ? options->type : FI_EP_RDM;
	hints->addr_format = options->addr_format;
	hints->tx_attr->msg_order = options->order;
	hints->rx_attr->msg_order = options->order;
	hints->tx_attr->op_flags = options->tx_op_flags;
	hints->rx_attr->op_flags = options->rx_op_flags;
	hints->tx_attr->size = options->tx_size;
	hints->rx_attr->size = options->rx_size;
	return hints;
}

static void get_info(struct ft_ep *ep, const struct ft_options *options)
{
	struct fi_info *hints = ft_hints(options);

	MUST(fi_getinfo(FT_API, NULL, NULL, 0, hints, &ep->info));
	fi_freeinfo(hints);
	if (strcmp(ep->info->fabric_attr->prov_name, ft_provider) != 0)
		ft_fail("the provider is not %s", ft_provider);
	/* fi_getinfo may offer more than was asked for. */
	if (options->tx_size)
		ep->info->tx_attr->size = options->tx_size;
	if (options->rx_size)
		ep->info->rx_attr->size = options->rx_size;
	/* It also clears the registration modes that it can do without. */
	ep->info->domain_attr->mr_mode |= options->mr_mode;
}

static void open_domain(struct ft_ep *ep, const struct ft_options *options)
{
	struct fi_av_attr av_attr = {.type = options->av_type};

	if (options->sibling) {
		ep->fabric = options->sibling->fabric;
		ep->domain = options->sibling->domain;
		ep->av = options->sibling->av;
		return;
	}
	ep->owns_domain = true;
	MUST(fi_fabric(ep->info->fabric_attr, &ep->fabric, NULL));
	MUST(fi_domain(ep->fabric, ep->info, &ep->domain, NULL));
	MUST(fi_av_open(ep->domain, &av_attr, &ep->av, NULL));
}

static void open_cq(struct ft_ep *ep, struct ft_cq *cq, uint64_t direction,
		    const struct ft_options *options)
{
	struct fi_cq_attr attr = {
		.size = options->cq_size,
		.format = options->cq_format ? options->cq_format :
					       FI_CQ_FORMAT_TAGGED,
		.wait_obj = options->wait,
	};

	if (options->selective & direction)
		direction |= FI_SELECTIVE_COMPLETION;
	MUST(fi_cq_open(ep->domain, &attr, &cq->fid, NULL));
	MUST(fi_ep_bind(ep->fid, &cq->fid->fid, direction));
}

static void open_eq(struct ft_ep *ep)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};

	MUST(fi_eq_open(ep->fabric, &attr, &ep->eq, NULL));
	MUST(fi_ep_bind(ep->fid, &ep->eq->fid, 0));
}

static void open_counters(struct ft_ep *ep, const struct ft_options *options)
{
	static const uint64_t events[FT_COUNTERS] = {
		FI_SEND,  FI_RECV,	  FI_READ,
		FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE,
	};
	struct fi_cntr_attr attr = {.wait_obj = options->wait};

	for (int i = 0; i < FT_COUNTERS; i++) {
		if (!(options->counters & events[i]))
			continue;
		MUST(fi_cntr_open(ep->domain, &attr, &ep->cntr[i], NULL));
		MUST(fi_ep_bind(ep->fid, &ep->cntr[i]->fid, events[i]));
	}
}

struct ft_ep *ft_ep_open(const struct ft_options *options)
{
	struct ft_ep *ep = calloc(1, sizeof(*ep));
	size_t name_size = FT_NAME_SIZE;

	if (!ep)
		ft_fail("no memory for an endpoint");
	ep->info = options->info;
	if (!ep->info)
		get_info(ep, options);
	open_domain(ep, options);
	MUST(fi_endpoint(ep->domain, ep->info, &ep->fid, NULL));
	if (options->name) {
		snprintf(ep->name, name_size, "%s", options->name);
		MUST(fi_setname(&ep->fid->fid, ep->name, name_size));
	}
	if (ep->info->ep_attr->type == FI_EP_MSG)
		open_eq(ep);
	else
		MUST(fi_ep_bind(ep->fid, &ep->av->fid, 0));
	open_cq(ep, &ep->tx, FI_TRANSMIT, options);
	open_cq(ep, &ep->rx, FI_RECV, options);
	open_counters(ep, options);
	if (!options->disabled) {
		MUST(fi_enable(ep->fid));
		MUST(fi_getname(&ep->fid->fid, ep->name, &name_size));
	}
	set_add(&opened, ep);
	set_add(&driven, ep);
	return ep;
}

fi_addr_t ft_ep_insert(struct ft_ep *ep, const char *name)
{
	fi_addr_t addr;

	ft_check_return(fi_av_insert(ep->av, name, 1, &addr, 0, NULL), 1,
			"fi_av_insert");
	return addr;
}

struct ft_ep *ft_ep_connect(struct ft_ep *ep)
{
	char names[ft_ranks][FT_NAME_SIZE];

	ft_side_allgather(ep->name, names, FT_NAME_SIZE);
	for (int i = 0; i < ft_ranks; i++)
		ft_check_equal((int64_t) ft_ep_insert(ep, names[i]), i,
			       "a rank's address");
	ft_side_barrier(FT_IDLE);
	return ep;
}

struct fid_mr *ft_ep_register(struct ft_ep *ep, void *buf, size_t len,
			      uint64_t access, uint64_t key)
{
	struct fid_mr *mr;

	MUST(fi_mr_reg(ep->domain, buf, len, access, 0, key, 0, &mr, NULL));
	ep->regions = realloc(ep->regions,
			      (ep->region_count + 1) * sizeof(struct fid_mr *));
	if (!ep->regions)
		ft_fail("no memory to list a region");
	ep->regions[ep->region_count++] = mr;
	return mr;
}

#define CLOSE(object)                                   \
	do {                                            \
		if (object)                             \
			MUST(fi_close(&(object)->fid)); \
	} while (0)

void ft_ep_close(struct ft_ep *ep)
{
	set_remove(&opened, ep);
	set_remove(&driven, ep);
	CLOSE(ep->fid);
	for (size_t i = 0; i < ep->region_count; i++)
		CLOSE(ep->regions[i]);
	for (int i = 0; i < FT_COUNTERS; i++)
		CLOSE(ep->cntr[i]);
	CLOSE(ep->tx.fid);
	CLOSE(ep->rx.fid);
	CLOSE(ep->eq);
	if (ep->owns_domain) {
		CLOSE(ep->av);
		CLOSE(ep->domain);
		CLOSE(ep->fabric);
	}
	fi_freeinfo(ep->info);
	free(ep->regions);
	free(ep->tx.held);
	free(ep->rx.held);
	free(ep);
}

void ft_close_all(void)
{
	while (opened.count)
		ft_ep_close(opened.member[opened.count - 1]);
}
