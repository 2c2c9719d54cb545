/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA IPC: its cache of handles, its late copies, and its fall-back. */
#include <stdio.h>

#include "cases.h"
#include "harness/observe.h"

#define CACHE_SIZE 64

static void pass_new(struct ft_ep *ep, size_t len, uint64_t seed)
{
	struct buffer buffer = buffer_open(ep, len, DEVICE);

	buffer_pass(ep, &buffer, seed);
	buffer_close(&buffer);
}

/* Closes the endpoint, and checks that IPC has carried so many messages. */
static void expect_ipc(struct ft_ep *ep, int messages)
{
	char line[32];

	ft_barrier();
	ft_close(ep);
	snprintf(line, sizeof(line), "sent cuda-ipc %d ", messages);
	FT_EQ(device_reported(line), ft_rank == SENDER);
	FT_EQ(device_reported("closed 0 0"), 1);
}

static struct ft_ep *join_reporting(void)
{
	device_keep_report();
	return device_join(0);
}

void handle_is_cached(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = join_reporting();
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE);

	for (int i = 0; i < 5; i++)
		buffer_pass(ep, &buffer, i);
	FT_EQ(standin->opens, ft_rank == RECEIVER);
	FT_EQ(standin->copies, ft_rank == RECEIVER ? 5 : 0);
	buffer_close(&buffer);
	expect_ipc(ep, 5);
	FT_EQ(standin->mappings, 0);
	FT_EQ(standin->objects, 0);
}

/* The same size, larger, smaller, and then one that covers two old ones. */
void address_is_reused(void)
{
	const size_t lens[] = {FT_LONG, FT_LONG, HUGE_LEN, 70001, 70001};
	struct ft_ep *ep = join_reporting();
	struct buffer first, second;

	if (ft_arg)
		device_standin()->repeats_handles = true;
	for (size_t i = 0; i < FT_COUNT(lens); i++)
		pass_new(ep, lens[i], i);
	first = buffer_open(ep, FT_LONG, DEVICE);
	second = buffer_open(ep, FT_LONG, DEVICE);
	buffer_pass(ep, &first, 10);
	buffer_pass(ep, &second, 11);
	buffer_close(&first);
	buffer_close(&second);
	pass_new(ep, (size_t) 3 << 20, 12);
	if (ft_arg && ft_rank == RECEIVER) {
		FT_EQ(device_standin()->mappings, 1);
		FT_EQ(device_standin()->opens, 8);
	}
	expect_ipc(ep, 8);
}

void cache_is_bounded(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = join_reporting();
	struct buffer buffers[CACHE_SIZE + 10];

	for (size_t i = 0; i < FT_COUNT(buffers); i++) {
		buffers[i] = buffer_open(ep, 5000, DEVICE);
		buffer_pass(ep, &buffers[i], i);
		buffer_pass(ep, &buffers[0], i);
		FT_CHECK(standin->mappings <= CACHE_SIZE);
	}
	/* The one in steady use has never been closed. */
	if (ft_rank == RECEIVER)
		FT_EQ(standin->opens, FT_COUNT(buffers));
	for (size_t i = 0; i < FT_COUNT(buffers); i++)
		buffer_close(&buffers[i]);
	expect_ipc(ep, 2 * FT_COUNT(buffers));
}

/* The application's mapping must outlive smr's. */
void handle_is_open_already(void)
{
	struct ft_ep *ep = join_reporting();
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE),
		      mapped = buffer;
	CUipcMemHandle handle;
	CUdeviceptr base = 0;

	if (ft_rank == SENDER) {
		CUDA(cuIpcGetMemHandle, &handle,
		     (uintptr_t) buffer.addr - BUFFER_GUARD);
		ft_tell(RECEIVER, &handle, sizeof(handle));
	} else {
		ft_hear(SENDER, &handle, sizeof(handle));
		CUDA(cuIpcOpenMemHandle_v2, &base, handle,
		     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
		mapped.addr = (char *) (uintptr_t) base + BUFFER_GUARD;
	}
	buffer_pass(ep, &buffer, 1);
	buffer_unregister(&buffer);
	expect_ipc(ep, 1);
	buffer_verify(&mapped, mapped.len, 1);
	if (base)
		CUDA(cuIpcCloseMemHandle, base);
	ft_barrier();
	buffer_close(&buffer);
}

/* While the GPU works, nothing completes and other messages pass. */
void completes_after_copy(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = device_join(0);
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE);
	struct buffer other = buffer_open(ep, 100, DEVICE);
	struct ft_cq *cq = ft_rank == SENDER ? &ep->tx : &ep->rx;

	buffer_hold_copy(ep, &buffer);
	buffer_pass(ep, &other, 2);
	ft_expect_none(cq);
	if (ft_rank == RECEIVER)
		buffer_verify(&buffer, 0, 0);
	ft_barrier();
	standin->holds_copies = false;
	ft_await(cq, &buffer);
	buffer_verify(&buffer, buffer.len, 1);

	/* A copy that fails late is done again the other way. */
	if (ft_rank == RECEIVER)
		device_fail_copy(1);
	buffer_pass(ep, &buffer, 3);
	FT_EQ(standin->pinned_bytes, buffer.len);
	buffer_close(&buffer);
	buffer_close(&other);
}

void falls_back_to_pinned(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = device_join(0);
	struct buffer buffer = buffer_open(ep, HUGE_LEN, DEVICE);

	ft_keep_warnings();
	for (int i = 0; i < 3; i++)
		buffer_pass(ep, &buffer, i);
	FT_EQ(standin->pinned_bytes, 3 * HUGE_LEN);
	FT_CHECK(standin->copies <= 3 * 4L);
	FT_EQ(standin->opens, ft_rank == RECEIVER);
	FT_EQ(ft_warnings("CUDA IPC failed with CUDA_ERROR_MAP_FAILED"),
	      ft_rank == RECEIVER);
	buffer_close(&buffer);
	ft_barrier();
	ft_close(ep);
	FT_EQ(standin->objects, 0);
}

static void pass_cuda_memory(struct ft_ep *ep, void *addr, uint64_t key)
{
	struct buffer buffer = {addr, FT_LONG, DEVICE, .key = key};
	struct iovec iov = {addr, FT_LONG};
	struct fi_mr_attr attr = device_attr(&iov, key);

	FT_OK(fi_mr_regattr(ep->domain, &attr, 0, &buffer.mr));
	buffer.desc = fi_mr_desc(buffer.mr);
	buffer_pass(ep, &buffer, key);
	buffer_unregister(&buffer);
}

/* Managed and pinned memory are CUDA's too, but have no IPC handle. */
void other_allocations(void)
{
	struct ft_ep *ep = device_join(0);
	CUdeviceptr managed;
	void *pinned;

	CUDA(cuMemAllocManaged, &managed, FT_LONG, CU_MEM_ATTACH_GLOBAL);
	CUDA(cuMemHostAlloc, &pinned, FT_LONG, 0);
	pass_cuda_memory(ep, (void *) (uintptr_t) managed, 1);
	pass_cuda_memory(ep, pinned, 2);
	CUDA(cuMemFree_v2, managed);
	CUDA(cuMemFreeHost, pinned);
}

/* smr finds each buffer's GPU, and leaves the thread's context alone. */
void two_gpus(void)
{
	struct ft_ep *ep = device_join(0);
	struct buffer buffers[2];
	CUcontext before, after;

	for (int i = 0; i < 2; i++) {
		device_select(i ^ ft_rank);
		buffers[i] = buffer_open(ep, FT_LONG, DEVICE);
	}
	CUDA(cuCtxGetCurrent, &before);
	buffer_pass(ep, &buffers[0], 1);
	buffer_pass(ep, &buffers[1], 2);
	buffer_pass(ep, &buffers[ft_rank], 3);
	CUDA(cuCtxGetCurrent, &after);
	FT_CHECK(before == after);
	buffer_close(&buffers[0]);
	buffer_close(&buffers[1]);
}

/* An open handle would keep freed memory from the GPU for good. */
void handle_rests(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = device_join(0);

	pass_new(ep, FT_LONG, 1);
	FT_EQ(standin->opens, ft_rank == RECEIVER);
	for (; standin->mappings; ft_progress())
		ft_sleep_ms(10);
	ft_barrier_idle();
	pass_new(ep, FT_LONG, 2);
}
