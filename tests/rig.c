/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/ep_fid.h"
#include "api/fabric.h"
#include "api/info.h"
#include "core/lifecycle.h"
#include "shm/conn_mgr.h"

void rig_fail(const char *text, const char *file, int line)
{
	fprintf(stderr, "%s:%d: false: %s\n", file, line, text);
	abort();
}

static void open_domain(struct rig *rig)
{
	struct fi_info *hints = fi_allocinfo();

	RIG_CHECK(hints);
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV |
		      FI_DIRECTED_RECV | FI_LOCAL_COMM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->fabric_attr->prov_name = strdup("smr");
	RIG_CHECK(!smr_getinfo(fi_version(), NULL, NULL, 0, hints, &rig->info));
	fi_freeinfo(hints);
	rig->info->fabric_attr->api_version = fi_version();
	RIG_CHECK(!smr_fabric_open(rig->info->fabric_attr, &rig->fabric, NULL));
	RIG_CHECK(!fi_domain(rig->fabric, rig->info, &rig->domain, NULL));
}

void rig_open(struct rig *rig)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_TAGGED,
				     .wait_obj = FI_WAIT_UNSPEC};
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};

	smr_name_generate(&rig->name);
	open_domain(rig);
	RIG_CHECK(!fi_av_open(rig->domain, &av_attr, &rig->av, NULL));
	RIG_CHECK(!fi_cq_open(rig->domain, &cq_attr, &rig->cq, NULL));
	rig_start(rig);
}

void rig_start(struct rig *rig)
{
	RIG_CHECK(!fi_endpoint(rig->domain, rig->info, &rig->ep, NULL));
	RIG_CHECK(!fi_setname(&rig->ep->fid, &rig->name, sizeof(rig->name)));
	RIG_CHECK(!fi_ep_bind(rig->ep, &rig->av->fid, 0));
	RIG_CHECK(!fi_ep_bind(rig->ep, &rig->cq->fid, FI_TRANSMIT | FI_RECV));
	RIG_CHECK(!fi_enable(rig->ep));
	rig->ctx = smr_ep_fid_of(rig->ep)->ctx;
	rig->shm = smr_shm_of(rig->ctx->transports[0]);
}

void rig_stop(struct rig *rig)
{
	RIG_CHECK(!fi_close(&rig->ep->fid));
}

void rig_close(struct rig *rig)
{
	rig_stop(rig);
	RIG_CHECK(!fi_close(&rig->cq->fid));
	RIG_CHECK(!fi_close(&rig->av->fid));
	RIG_CHECK(!fi_close(&rig->domain->fid));
	RIG_CHECK(!fi_close(&rig->fabric->fid));
	fi_freeinfo(rig->info);
}

fi_addr_t rig_insert(struct rig *rig, const struct smr_name *name)
{
	fi_addr_t addr;

	RIG_CHECK(fi_av_insert(rig->av, name, 1, &addr, 0, NULL) == 1);
	return addr;
}

struct rig_route rig_connect(struct rig *from, const struct rig *to)
{
	struct rig_route route = {.addr = rig_insert(from, &to->name)};
	struct smr_peer *peer;
	int err;

	RIG_CHECK(!smr_map_resolve(&from->ctx->map, route.addr, &peer));
	do
		err = smr_conn_mgr_connect(&from->shm->base, peer);
	while (err == -FI_EAGAIN);
	RIG_CHECK(!err);
	route.conn = smr_shm_conn_of(peer->conn);
	return route;
}

void rig_tick(struct rig *rig)
{
	smr_conn_mgr_tick(rig->shm);
	smr_ep_ctx_tick(rig->ctx);
}

void rig_progress(struct rig *rig)
{
	fi_cq_read(rig->cq, NULL, 0);
}

bool rig_poll(struct rig *rig, struct fi_cq_err_entry *done)
{
	ssize_t got;

	/* An error entry starts with the fields of a tagged one. */
	*done = (struct fi_cq_err_entry){0};
	got = fi_cq_read(rig->cq, done, 1);
	if (got == -FI_EAVAIL)
		got = fi_cq_readerr(rig->cq, done, 0);
	RIG_CHECK(got == 1 || got == -FI_EAGAIN);
	return got == 1;
}
