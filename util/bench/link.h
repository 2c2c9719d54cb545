/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BENCH_LINK_H
#define SMR_BENCH_LINK_H

/* One rank's endpoint, on any provider. Every failure ends in team_fail(). */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_smr.h>
#include <rdma/fi_tagged.h>

#include "bench/spec.h"
#include "util/compiler.h"

enum link_tag {
	TAG_GREETING = 1,
	TAG_DATA,
	TAG_REPLY,
	TAG_OTHERS = 1024
};

struct link {
	struct fid_ep *ep;
	struct fid_cq *cq;
	fi_addr_t peer; /* of the two ranks that are timed, the other */
	size_t inject_size;
	uint64_t ignore;
	size_t pending; /* completions still to come */
	struct fi_cq_tagged_entry entries[SPEC_WINDOW];

	int rank;
	bool crowded; /* ranks outnumber cores: one that waits must make way */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fi_smr_heap_ops *heap; /* NULL for ordinary buffers */
};

/* Has libfabric load its providers, without opening any. */
void link_start_library(const char *provider);

void link_open(struct link *link, const char *provider, const struct spec *spec,
	       int rank);
void link_close(struct link *link);

/* Inserts the address of a rank that has opened its link. */
fi_addr_t link_address(struct link *link, int rank);

/*
 * Every rank of the team calls this, to exchange one message with each rank
 * below count. Those must name this rank in turn.
 */
void link_greet(struct link *link, int count);

/* The seam for message buffers: page-aligned and zeroed. */
char *link_buffer_alloc(struct link *link, size_t size);
void link_buffer_free(struct link *link, char *buffer, size_t size);

/* link_poll() as a callback. */
void link_progress(void *link);

/* Fails, naming the call, unless ret is zero. */
void link_check(const char *call, ssize_t ret);

/* Makes progress after -FI_EAGAIN, and fails after any other code. */
void link_retry(struct link *link, const char *call, ssize_t ret);

_Noreturn void link_fail_completion(struct link *link, ssize_t ret);

static ALWAYS_INLINE void link_poll(struct link *link)
{
	ssize_t ret = fi_cq_read(link->cq, link->entries, SPEC_WINDOW);

	if (ret >= 0)
		link->pending -= (size_t) ret;
	else if (unlikely(ret != -FI_EAGAIN))
		link_fail_completion(link, ret);
}

static ALWAYS_INLINE void link_wait(struct link *link)
{
	while (link->pending)
		link_poll(link);
}

static ALWAYS_INLINE void link_inject(struct link *link, const void *buffer,
				      size_t size, uint64_t tag)
{
	ssize_t ret;

	while (unlikely(
		ret = fi_tinject(link->ep, buffer, size, link->peer, tag)))
		link_retry(link, "fi_tinject", ret);
}

static ALWAYS_INLINE void link_send(struct link *link, const void *buffer,
				    size_t size, uint64_t tag,
				    struct fi_context2 *context)
{
	ssize_t ret;

	if (size <= link->inject_size) {
		link_inject(link, buffer, size, tag);
		return;
	}
	while (unlikely(ret = fi_tsend(link->ep, buffer, size, NULL, link->peer,
				       tag, context)))
		link_retry(link, "fi_tsend", ret);
	link->pending++;
}

static ALWAYS_INLINE void link_receive(struct link *link, void *buffer,
				       size_t size, uint64_t tag,
				       struct fi_context2 *context)
{
	ssize_t ret;

	while (unlikely(ret = fi_trecv(link->ep, buffer, size, NULL, link->peer,
				       tag, link->ignore, context)))
		link_retry(link, "fi_trecv", ret);
	link->pending++;
}

#endif
