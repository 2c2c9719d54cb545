/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/hmem/stage.h"

#include <stdlib.h>

#include "mem/hmem/device.h"
#include "mem/hmem/gpu.h"

#define HALF_SIZE (SMR_GPU_PINNED_SIZE / 2)

/* Up to here, a payload is one segment and has nothing to overlap with. */
#define UNSTAGED_MAX ((size_t) 4096)

/* Holds len bytes of the payload from offset on, once its batch has ended. */
struct half {
	char *bytes;
	size_t offset;
	size_t len;
	struct smr_gpu_batch batch;
};

struct smr_stage {
	struct smr_buf buf;
	struct smr_gpu *gpu;
	struct half halves[2];
	bool turn; /* the half that the processor is at */
};

static struct smr_stage *open_stage(const struct smr_buf *buf)
{
	struct smr_gpu *gpu = smr_device_gpu(buf->device);
	char *pinned = gpu && buf->len > UNSTAGED_MAX ?
			       smr_gpu_take_pinned(gpu) :
			       NULL;
	struct smr_stage *stage;

	if (!pinned)
		return NULL;
	stage = malloc(sizeof(*stage));
	if (!stage) {
		smr_gpu_free_pinned(gpu, pinned);
		return NULL;
	}
	*stage = (struct smr_stage){.buf = *buf, .gpu = gpu};
	for (size_t i = 0; i < 2; i++)
		stage->halves[i] = (struct half){
			.bytes = pinned + i * HALF_SIZE,
			.batch = {.gpu = gpu, .stream = SMR_STREAM_STAGE}};
	return stage;
}

void smr_stage_close(struct smr_stage **stage)
{
	if (!*stage)
		return;
	smr_gpu_batch_wait(&(*stage)->halves[0].batch);
	smr_gpu_batch_wait(&(*stage)->halves[1].batch);
	smr_gpu_free_pinned((*stage)->gpu, (*stage)->halves[0].bytes);
	free(*stage);
	*stage = NULL;
}

/* Copies a slice's first piece: at once, if it is not on the stage's GPU. */
static void copy_piece(struct smr_gpu_batch *batch,
		       const struct iov_list *slice, char *bytes, bool writes)
{
	char *piece = slice->iov[0].iov_base;
	size_t len = slice->iov[0].iov_len;

	if (smr_device_gpu(slice->devices[0]) == batch->gpu)
		smr_gpu_batch_add(batch, writes ? piece : bytes,
				  writes ? bytes : piece, len);
	else if (writes ? !iov_scatter(slice, 0, bytes, len, copy_cached) :
			  !iov_gather(bytes, slice, 0, len, copy_cached))
		batch->failed = true;
}

/* Starts the copies between a half and its part of the payload. */
static int start(const struct smr_stage *stage, struct half *half, bool writes)
{
	struct iov_list slice;
	size_t done = 0;

	while (done < half->len &&
	       smr_buf_slice(&stage->buf, half->offset + done, half->len - done,
			     &slice, NULL)) {
		copy_piece(&half->batch, &slice, half->bytes + done, writes);
		done += slice.iov[0].iov_len;
	}
	smr_gpu_batch_submit(&half->batch);
	return done < half->len ? FI_EKEYREJECTED : 0;
}

static int await(struct half *half)
{
	return smr_gpu_batch_wait(&half->batch) ? 0 : SMR_ECOPY;
}

static bool holds(const struct half *half, size_t offset)
{
	return offset - half->offset < half->len;
}

static int load(const struct smr_stage *stage, struct half *half, size_t offset)
{
	int err;

	if (holds(half, offset) || offset == stage->buf.len)
		return 0;
	err = await(half);
	half->offset = offset;
	half->len = MIN(stage->buf.len - offset, HALF_SIZE);
	return err ? err : start(stage, half, false);
}

/* Makes the current half hold the offset, and starts on what follows it. */
static int turn_to(struct smr_stage *stage, size_t offset)
{
	struct half *half;
	int err;

	if (holds(&stage->halves[!stage->turn], offset))
		stage->turn = !stage->turn;
	half = &stage->halves[stage->turn];
	err = load(stage, half, offset);
	if (!err)
		err = load(stage, &stage->halves[!stage->turn],
			   half->offset + half->len);
	return err ? err : await(half);
}

int smr_stage_read(struct smr_stage **stage, const struct smr_buf *source,
		   size_t offset, void *to, size_t len)
{
	if (!*stage && !(*stage = open_stage(source)))
		return smr_buf_read(source, offset, to, len, copy_cached) ?
			       0 :
			       smr_buf_error(source);
	for (size_t done = 0, part; done < len; done += part) {
		int err = turn_to(*stage, offset + done);
		const struct half *half = &(*stage)->halves[(*stage)->turn];
		size_t at = offset + done - half->offset;

		if (err)
			return err;
		part = MIN(len - done, half->len - at);
		copy_cached((char *) to + done, half->bytes + at, part);
	}
	return 0;
}

/* Sends the current half on its way, and empties the other for use. */
static int turn_over(struct smr_stage *stage)
{
	struct half *half = &stage->halves[stage->turn];
	int err = half->len ? start(stage, half, true) : 0;

	stage->turn = !stage->turn;
	half = &stage->halves[stage->turn];
	half->len = 0;
	return await(half) ?: err;
}

int smr_stage_write(struct smr_stage **stage, const struct smr_buf *dest,
		    size_t offset, const void *from, size_t len)
{
	if (!*stage && !(*stage = open_stage(dest)))
		return smr_buf_write(dest, offset, from, len) ?
			       0 :
			       smr_buf_error(dest);
	for (size_t done = 0; done < len;) {
		struct half *half = &(*stage)->halves[(*stage)->turn];
		size_t part = MIN(len - done, HALF_SIZE - half->len);
		int err;

		if (!half->len)
			half->offset = offset + done;
		if (part && half->offset + half->len == offset + done) {
			copy_cached(half->bytes + half->len,
				    (const char *) from + done, part);
			half->len += part;
			done += part;
		} else if ((err = turn_over(*stage))) {
			return err;
		}
	}
	return 0;
}

int smr_stage_flush(struct smr_stage *stage)
{
	return stage ? turn_over(stage) ?: turn_over(stage) : 0;
}
