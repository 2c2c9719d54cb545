/* SPDX-License-Identifier: BSD-2-Clause */
#include "persist.h"

#include <stdlib.h>

#include "faults/faults.h"

#define ERRORS_MAX (4 * (1 + FAULTS_JAM_CALLS))

unsigned persist_errors;

void persist_tolerate(ssize_t ret, const char *call)
{
	if (ret != -FI_EAGAIN && ++persist_errors > ERRORS_MAX)
		ft_check_return(ret, 0, call);
	ft_progress();
}

struct ft_ep *persist_open_domain(struct ft_options options)
{
	struct fi_info *hints = ft_hints(&options);
	struct ft_ep *ep = calloc(1, sizeof(*ep));

	FT_CHECK(ep);
	ep->owns_domain = true;
	PERSIST(fi_getinfo(FT_API, NULL, NULL, 0, hints, &ep->info));
	fi_freeinfo(hints);
	PERSIST(fi_fabric(ep->info->fabric_attr, &ep->fabric, NULL));
	PERSIST(fi_domain(ep->fabric, ep->info, &ep->domain, NULL));
	PERSIST(fi_av_open(ep->domain, &(struct fi_av_attr){0}, &ep->av, NULL));
	return ep;
}

void persist_open_queue(struct ft_ep *ep, uint64_t direction)
{
	struct ft_cq *cq = direction == FI_RECV ? &ep->rx : &ep->tx;
	struct fi_cq_attr attr = {
		.format = FI_CQ_FORMAT_TAGGED,
		.wait_obj = direction == FI_RECV ? FI_WAIT_FD : FI_WAIT_UNSPEC,
	};

	PERSIST(fi_cq_open(ep->domain, &attr, &cq->fid, NULL));
	PERSIST(fi_ep_bind(ep->fid, &cq->fid->fid, direction));
}

fi_addr_t persist_insert(struct fid_av *av, const char *name)
{
	fi_addr_t addr;

	PERSIST(fi_av_insert(av, name, 1, &addr, 0, NULL) == 1 ? 0 :
								 -FI_ENOMEM);
	return addr;
}
