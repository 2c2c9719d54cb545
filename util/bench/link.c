/* SPDX-License-Identifier: BSD-2-Clause */
#include "bench/link.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fi_cm.h>

#include "bench/team.h"
#include "plugin.h"

/* As Open MPI's receives ignore the bit that marks a synchronous send. */
#define MPI_LIKE_IGNORE ((uint64_t) 1 << 32)

/* Receives that every provider takes without being asked. */
#define USUAL_DEPTH 1000

struct greeting {
	struct fi_context2 contexts[2];
	fi_addr_t address;
	int64_t rank;
};

void link_check(const char *call, ssize_t ret)
{
	if (ret)
		team_fail("%s: %s", call, fi_strerror((int) -ret));
}

void link_fail_completion(struct link *link, ssize_t ret)
{
	struct fi_cq_err_entry entry = {0};

	if (ret == -FI_EAVAIL && fi_cq_readerr(link->cq, &entry, 0) == 1)
		team_fail("an operation failed: %s", fi_strerror(entry.err));
	team_fail("fi_cq_read: %s", fi_strerror((int) -ret));
}

void link_progress(void *link)
{
	link_poll(link);
}

void link_retry(struct link *link, const char *call, ssize_t ret)
{
	if (ret != -FI_EAGAIN)
		link_check(call, ret);
	link_poll(link);
	if (link->crowded)
		sched_yield();
}

static struct fi_info *hints_make(const char *provider, const struct spec *spec)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints || !(hints->fabric_attr->prov_name = strdup(provider)))
		team_fail("out of memory");
	hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
	if (spec->test == TEST_PUT)
		hints->caps |= FI_RMA;
	if (spec->test == TEST_FETCH_ADD)
		hints->caps |= FI_ATOMIC;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading =
		spec->thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return hints;
}

static void info_find(struct link *link, const char *provider,
		      const struct spec *spec)
{
	struct fi_info *hints = hints_make(provider, spec);
	uint32_t version = FI_VERSION(1, 17);
	int ret = -FI_ENODATA;

	/* Some providers refuse a long queue here, yet grow one on demand. */
	if (spec->test == TEST_DEPTH && spec->depth > USUAL_DEPTH) {
		hints->rx_attr->size = spec->depth + SPEC_WINDOW;
		ret = fi_getinfo(version, NULL, NULL, 0, hints, &link->info);
		hints->rx_attr->size = 0;
	}
	if (ret)
		ret = fi_getinfo(version, NULL, NULL, 0, hints, &link->info);
	fi_freeinfo(hints);
	if (ret == -FI_ENODATA)
		team_fail("libfabric has no provider '%s' that can run this; "
			  "FI_LOG_LEVEL=info shows why",
			  provider);
	link_check("fi_getinfo", ret);
}

void link_open(struct link *link, const char *provider, const struct spec *spec,
	       int rank)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_TAGGED};
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	size_t name_size = TEAM_NAME_SIZE;

	*link = (struct link){.rank = rank};
	link_start_library(provider);
	info_find(link, provider, spec);
	link->inject_size = link->info->tx_attr->inject_size;
	link->ignore = spec->ignore_mask ? MPI_LIKE_IGNORE : 0;
	av_attr.count = (size_t) spec->ranks;

	link_check("fi_fabric",
		   fi_fabric(link->info->fabric_attr, &link->fabric, NULL));
	link_check("fi_domain",
		   fi_domain(link->fabric, link->info, &link->domain, NULL));
	if (spec->heap && !strcmp(provider, PLUGIN_PROVIDER))
		link_check("opening the heap",
			   fi_open_ops(&link->domain->fid, FI_SMR_HEAP_OPS, 0,
				       (void **) &link->heap, NULL));
	link_check("fi_av_open",
		   fi_av_open(link->domain, &av_attr, &link->av, NULL));
	link_check("fi_cq_open",
		   fi_cq_open(link->domain, &cq_attr, &link->cq, NULL));
	link_check("fi_endpoint",
		   fi_endpoint(link->domain, link->info, &link->ep, NULL));
	link_check("fi_ep_bind", fi_ep_bind(link->ep, &link->av->fid, 0));
	link_check("fi_ep_bind",
		   fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV));
	link_check("fi_enable", fi_enable(link->ep));
	link_check("fi_getname",
		   fi_getname(&link->ep->fid, team_name(rank), &name_size));
}

void link_close(struct link *link)
{
	link_check("closing the endpoint", fi_close(&link->ep->fid));
	link_check("closing the CQ", fi_close(&link->cq->fid));
	link_check("closing the AV", fi_close(&link->av->fid));
	link_check("closing the domain", fi_close(&link->domain->fid));
	link_check("closing the fabric", fi_close(&link->fabric->fid));
	fi_freeinfo(link->info);
}

fi_addr_t link_address(struct link *link, int rank)
{
	fi_addr_t address;

	if (fi_av_insert(link->av, team_name(rank), 1, &address, 0, NULL) != 1)
		team_fail("fi_av_insert refused rank %d", rank);
	return address;
}

static void greetings_exchange(struct link *link, struct greeting *greetings,
			       int count)
{
	int64_t self = link->rank;

	for (int rank = 0; rank < count; rank++) {
		struct greeting *from = &greetings[rank];

		from->rank = -1;
		if (rank == self)
			continue;
		from->address = link_address(link, rank);
		link->peer = from->address;
		link_receive(link, &from->rank, sizeof(from->rank),
			     TAG_GREETING, &from->contexts[0]);
	}
	team_sleep_until_all();
	for (int step = 1; step <= count; step++) {
		struct greeting *to = &greetings[(self + step) % count];

		if (to - greetings == self)
			continue;
		link->peer = to->address;
		link_send(link, &self, sizeof(self), TAG_GREETING,
			  &to->contexts[1]);
		team_heartbeat();
	}
	for (link_poll(link); link->pending; link_poll(link))
		sched_yield();
}

void link_greet(struct link *link, int count)
{
	struct greeting *greetings = calloc((size_t) count, sizeof(*greetings));

	if (!greetings)
		team_fail("out of memory");
	team_sleep_until_all();
	link->crowded = true;
	greetings_exchange(link, greetings, count);
	link->crowded = false;
	for (int rank = 0; rank < count; rank++) {
		if (rank != link->rank && greetings[rank].rank != rank)
			team_fail("wrong data in the message from rank %d",
				  rank);
	}
	link->peer = greetings[!link->rank].address;
	free(greetings);
	team_poll_until_all(link_progress, link);
}

char *link_buffer_alloc(struct link *link, size_t size)
{
	void *buffer;

	if (link->heap) {
		link_check("allocating from the heap",
			   link->heap->alloc(link->domain, size,
					     (size_t) getpagesize(), 0,
					     &buffer));
		return memset(buffer, 0, size);
	}
	buffer = mmap(NULL, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		team_fail("cannot allocate %zu bytes: %s", size,
			  strerror(errno));
	return buffer;
}

void link_buffer_free(struct link *link, char *buffer, size_t size)
{
	if (link->heap)
		link_check("freeing to the heap",
			   link->heap->free(link->domain, buffer));
	else
		munmap(buffer, size);
}

void link_start_library(const char *provider)
{
	struct fi_info *info = NULL;

	/* Overrides a selection that would hide this provider. */
	setenv("FI_PROVIDER", provider, 1);
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL,
		   &info);
	fi_freeinfo(info);
}
