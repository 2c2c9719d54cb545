/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

/*
 * Endpoints of the provider code that is linked into the test, so that one
 * thread can play both ends and reach inside them. Any failure aborts.
 */

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "shm/conn.h"

#define RIG_CHECK(condition) \
	((condition) ? (void) 0 : rig_fail(#condition, __FILE__, __LINE__))

struct rig {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq; /* for both directions */
	struct fid_ep *ep;
	struct smr_ep_ctx *ctx;
	struct smr_shm *shm;
	struct smr_name name;
};

/* One end's view of another. */
struct rig_route {
	fi_addr_t addr;
	struct smr_shm_conn *conn;
};

__attribute__((noreturn)) void rig_fail(const char *text, const char *file,
					int line);

void rig_open(struct rig *rig);
void rig_close(struct rig *rig);

/* The endpoint alone, under the same name, which is quicker. */
void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

fi_addr_t rig_insert(struct rig *rig, const struct smr_name *name);

/* Makes contact, with no progress at the other end. */
struct rig_route rig_connect(struct rig *from, const struct rig *to);

/* Does at once what the next tick would. */
void rig_tick(struct rig *rig);

/* Makes progress once, and takes no completion. */
void rig_progress(struct rig *rig);

/* Makes progress once, and takes a completion, good or bad, if there is one. */
bool rig_poll(struct rig *rig, struct fi_cq_err_entry *done);

#endif
