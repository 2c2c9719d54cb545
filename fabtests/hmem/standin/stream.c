/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in driver's copies, which wait in their streams, and its events. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "state.h"

#define POLLS_TO_END 3

struct copy {
	TAILQ_ENTRY(copy) link;
	CUstream stream;
	long number;
	char *dst;
	const char *src;
	size_t len;
	bool fails;
};

struct CUstream_st {
	CUcontext context;
	int events; /* that were last recorded in it */
};

struct CUevent_st {
	CUcontext context;
	CUstream stream; /* NULL until it is recorded */
	long last_copy;
	int polls;
	int result;
};

static TAILQ_HEAD(, copy) pending = TAILQ_HEAD_INITIALIZER(pending);

bool is_being_copied(const char *bytes, size_t len)
{
	for (struct copy *copy = TAILQ_FIRST(&pending); copy;
	     copy = TAILQ_NEXT(copy, link))
		if ((size_t) (copy->dst - bytes) < len ||
		    (size_t) (copy->src - bytes) < len)
			return true;
	return false;
}

/* Does a stream's copies up to that one. A failure shows only now. */
static int run(CUstream stream, long last_copy)
{
	int result = 0;

	for (struct copy *copy = TAILQ_FIRST(&pending), *next;
	     copy && copy->number <= last_copy; copy = next) {
		next = TAILQ_NEXT(copy, link);
		if (copy->stream != stream)
			continue;
		if (copy->fails)
			result = CUDA_ERROR_ILLEGAL_ADDRESS;
		else
			memcpy(copy->dst, copy->src, copy->len);
		TAILQ_REMOVE(&pending, copy, link);
		free(copy);
		cuda_standin.pending--;
	}
	return result;
}

/* Like the null stream, this does not wait for non-blocking streams. */
int cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t len)
{
	ENTER();
	bool is_pinned = false;
	char *to = resolve(dst, len, &is_pinned);
	const char *from = resolve(src, len, &is_pinned);

	current();
	if (!to || !from)
		return CUDA_ERROR_INVALID_VALUE;
	memcpy(to, from, len);
	return 0;
}

int cuMemcpyDtoD_v2(CUdeviceptr dst, CUdeviceptr src, size_t len)
{
	return cuMemcpy(dst, src, len);
}

int cuCtxSynchronize(void)
{
	ENTER();
	current();
	return 0;
}

int cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t len, CUstream stream)
{
	ENTER();
	bool is_pinned = false;
	char *to = resolve(dst, len, &is_pinned);
	const char *from = resolve(src, len, &is_pinned);
	struct copy *copy;

	require(stream && stream->context == current(),
		"a stream is used in its own context");
	if (!to || !from)
		return CUDA_ERROR_INVALID_VALUE;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*copy = (struct copy){.stream = stream,
			      .number = ++cuda_standin.copies,
			      .dst = to,
			      .src = from,
			      .len = len,
			      .fails = cuda_standin.copies_to_failure &&
				       !--cuda_standin.copies_to_failure};
	TAILQ_INSERT_TAIL(&pending, copy, link);
	cuda_standin.pending++;
	cuda_standin.pinned_bytes += is_pinned ? (long) len : 0;
	return 0;
}

int cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER();
	require(flags == 1,
		"a library's stream does not block the null stream");
	*stream = calloc(1, sizeof(**stream));
	if (!*stream)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*stream)->context = current();
	cuda_standin.objects++;
	return 0;
}

int cuStreamSynchronize(CUstream stream)
{
	ENTER();
	require(stream->context->refs, "a released context is not used");
	return run(stream, cuda_standin.copies);
}

int cuStreamDestroy_v2(CUstream stream)
{
	ENTER();
	require(stream->context->refs, "a released context is not used");
	require(!stream->events, "a stream outlives its events");
	run(stream, cuda_standin.copies);
	free(stream);
	cuda_standin.objects--;
	return 0;
}

int cuEventCreate(CUevent *event, unsigned flags)
{
	ENTER();
	*event = cuda_standin.fails_events ? NULL : calloc(1, sizeof(**event));
	if (!*event)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*event)->context = current();
	cuda_standin.objects++;
	return 0;
}

int cuEventRecord(CUevent event, CUstream stream)
{
	ENTER();
	require(event->context == stream->context,
		"an event and its stream have one context");
	if (event->stream)
		event->stream->events--;
	stream->events++;
	*event = (struct CUevent_st){event->context, stream,
				     cuda_standin.copies, 0, 0};
	return 0;
}

static int end_event(CUevent event)
{
	if (event->stream && !event->result)
		event->result = run(event->stream, event->last_copy);
	return event->result;
}

int cuEventQuery(CUevent event)
{
	ENTER();
	if (event->stream &&
	    (cuda_standin.holds_copies || ++event->polls < POLLS_TO_END))
		return CUDA_ERROR_NOT_READY;
	return end_event(event);
}

int cuEventSynchronize(CUevent event)
{
	ENTER();
	return end_event(event);
}

int cuEventDestroy_v2(CUevent event)
{
	ENTER();
	if (event->stream)
		event->stream->events--;
	free(event);
	cuda_standin.objects--;
	return 0;
}
