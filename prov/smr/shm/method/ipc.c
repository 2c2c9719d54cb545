/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/method/ipc.h"

#include "mem/hmem/device.h"
#include "mem/hmem/ipc_cache.h"

/* How long a handle stays open after its last use. */
#define HANDLE_REST (2 * SMR_SEC)

bool smr_ipc_describe(const struct iov_list *payload,
		      struct smr_ipc_source *source)
{
	struct smr_gpu *gpu = smr_device_gpu(payload->devices[0]);

	if (!gpu || payload->count != 1 ||
	    smr_settings.method != SMR_FORCE_NONE ||
	    !smr_ipc_export(gpu, payload->iov, &source->name))
		return false;
	source->offset = (uintptr_t) payload->iov->iov_base - source->name.base;
	return true;
}

/* Needs the pin. NULL unless one GPU has all of the destination. */
static struct smr_gpu *gpu_of(const struct smr_buf *dest)
{
	struct smr_gpu *gpu = smr_device_gpu(dest->device);
	struct iov_list slice;

	for (size_t done = 0; gpu && done < dest->len;
	     done += slice.iov[0].iov_len)
		if (!smr_buf_slice(dest, done, dest->len - done, &slice,
				   NULL) ||
		    smr_device_gpu(slice.devices[0]) != gpu)
			return NULL;
	return gpu;
}

/* The payload's address here, or 0. A process cannot open its own handle. */
static uint64_t reach(struct smr_rndv_rx *rndv, struct smr_gpu *gpu)
{
	const struct smr_ipc_source *source = &rndv->remote.ipc;
	struct smr_shm_conn *conn = rndv->conn;

	if (conn->link.is_own_process)
		return source->name.base + source->offset;
	conn->rx.ipc_process = source->name.process;
	rndv->mapping = smr_ipc_get(gpu, &source->name);
	conn->shm->usage.fallbacks += !rndv->mapping;
	return rndv->mapping ? rndv->mapping->local + source->offset : 0;
}

/* Needs the pin. The close of a region waits for what this starts. */
static void start_copies(struct smr_rndv_rx *rndv, struct smr_gpu *gpu,
			 uint64_t source)
{
	const struct smr_buf *dest = &rndv->dest;
	struct iov_list slice;

	rndv->batch =
		(struct smr_gpu_batch){.gpu = gpu, .stream = SMR_STREAM_IPC};
	for (size_t done = 0; done < dest->len; done += slice.iov[0].iov_len) {
		if (!smr_buf_slice(dest, done, dest->len - done, &slice,
				   NULL)) {
			rndv->error = FI_EKEYREJECTED;
			break;
		}
		smr_gpu_batch_add(&rndv->batch, slice.iov[0].iov_base,
				  (void *) (uintptr_t) (source + done),
				  slice.iov[0].iov_len);
	}
	smr_gpu_batch_submit(&rndv->batch);
}

/* An RMA write arrives under the pin, and a message needs none. */
void smr_ipc_start(struct smr_rndv_rx *rndv)
{
	struct smr_gpu *gpu = gpu_of(&rndv->dest);
	uint64_t source = gpu ? reach(rndv, gpu) : 0;

	if (source)
		start_copies(rndv, gpu, source);
	else
		smr_rndv_rx_use_sar(rndv);
}

static void end_copies(struct smr_rndv_rx *rndv)
{
	bool copied = smr_rndv_rx_await_gpu(rndv);

	/* With smr_link_close(): a sender that closed has its buffer back. */
	full_fence();
	if (smr_link_is_gone(&rndv->conn->link))
		rndv->error = SMR_EGONE;
	if (!copied && !rndv->error) {
		smr_rndv_rx_fall_back(rndv);
		return;
	}
	rndv->front = rndv->back;
	smr_rndv_rx_settle(rndv);
}

bool smr_ipc_advance(struct smr_shm_conn *conn, struct smr_rndv_rx **oldest,
		     unsigned count)
{
	unsigned ended = 0;

	while (ended < count && smr_gpu_batch_has_ended(&oldest[ended]->batch))
		end_copies(oldest[ended++]);
	/* The end of a copy wakes nobody, so no thread may sleep before it. */
	return ended || conn->base.ctx->arming;
}

void smr_ipc_tidy(struct smr_shm_conn *conn)
{
	uint64_t now = smr_now();
	uint64_t before =
		conn->base.is_closed ? UINT64_MAX : now - MIN(now, HANDLE_REST);

	if (!smr_hmem_expire(conn->base.ctx->hmem, conn->rx.ipc_process,
			     before))
		conn->rx.ipc_process = 0;
}
