/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stand-in driver's memory. Device addresses lie in a range that nothing
 * may access. The bytes are in a memory file, which an IPC handle names.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "state.h"

#define ARENA_SIZE ((size_t) 4 << 30)
#define GRANULE ((size_t) 2 << 20)
#define BLOCKS_MAX 512

enum kind {
	FREE,
	DEVICE,
	MANAGED,
	PINNED,
	IMPORTED
};

struct handle {
	pid_t pid;
	int fd;
	uint64_t id; /* 0 with repeats_handles */
	CUdeviceptr addr;
	size_t len;
};

static struct block {
	enum kind kind;
	CUdeviceptr addr;
	size_t len;
	char *bytes;
	int fd;
	uint64_t id;
	CUcontext context;
	struct handle origin; /* of an imported one... */
	int refs;	      /* ...and how often it was opened */
} blocks[BLOCKS_MAX];

#define FOREACH_BLOCK(block)                                             \
	for (struct block *block = blocks; block < blocks + blocks_used; \
	     block++)                                                    \
		if (block->kind)

static int blocks_used;
static CUdeviceptr arena;
static uint64_t last_id;

static bool overlap(CUdeviceptr a, size_t a_len, CUdeviceptr b, size_t b_len)
{
	return a - b < b_len || b - a < a_len;
}

static struct block *block_in(CUdeviceptr addr, size_t len)
{
	FOREACH_BLOCK(block)
	{
		if (overlap(block->addr, block->len, addr, len))
			return block;
	}
	return NULL;
}

static CUdeviceptr lowest_free(size_t len)
{
	CUdeviceptr addr;

	if (!arena)
		arena = (uintptr_t) mmap(NULL, ARENA_SIZE, PROT_NONE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(arena != (uintptr_t) MAP_FAILED, "there is address space");
	for (addr = arena; block_in(addr, len);)
		addr += GRANULE;
	require(addr + len <= arena + ARENA_SIZE, "memory is freed");
	return addr;
}

static struct block *add_block(enum kind kind, int fd, size_t len)
{
	char *bytes =
		mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct block *block = blocks;

	while (block < blocks + blocks_used && block->kind)
		block++;
	require(block < blocks + BLOCKS_MAX && bytes != MAP_FAILED,
		"memory is freed");
	blocks_used += block == blocks + blocks_used;
	*block = (struct block){
		.addr = kind == PINNED ? (uintptr_t) bytes : lowest_free(len),
		.len = len,
		.bytes = bytes,
		.fd = fd,
		.id = ++last_id,
		.context = current(),
		.kind = kind,
	};
	return block;
}

static int allocate(enum kind kind, CUdeviceptr *addr, size_t len)
{
	int fd;

	if (!len)
		return CUDA_ERROR_INVALID_VALUE;
	fd = memfd_create("cuda-standin", MFD_CLOEXEC);
	require(fd >= 0 && !ftruncate(fd, (off_t) len), "memory is freed");
	*addr = add_block(kind, fd, len)->addr;
	return 0;
}

static struct block *block_at(CUdeviceptr addr)
{
	struct block *block = block_in(addr, 1);

	require(block && block->addr == addr,
		"this call takes the base of an allocation");
	return block;
}

static void remove_block(struct block *block)
{
	require(!is_being_copied(block->bytes, block->len),
		"memory stays until the copies that use it have ended");
	munmap(block->bytes, block->len);
	close(block->fd);
	block->kind = FREE;
}

char *resolve(CUdeviceptr addr, size_t len, bool *is_pinned)
{
	struct block *block = block_in(addr, 1);

	if (!block)
		return arena && addr - arena < ARENA_SIZE ?
			       NULL :
			       (char *) (uintptr_t) addr;
	require(block->kind != IMPORTED || block->context == current(),
		"a handle is used in the context that opened it");
	*is_pinned |= block->kind == PINNED;
	return len <= block->len - (addr - block->addr) ?
		       block->bytes + (addr - block->addr) :
		       NULL;
}

int cuMemAlloc_v2(CUdeviceptr *addr, size_t len)
{
	ENTER();
	return allocate(DEVICE, addr, len);
}

int cuMemAllocManaged(CUdeviceptr *addr, size_t len, unsigned flags)
{
	ENTER();
	return allocate(MANAGED, addr, len);
}

int cuMemFree_v2(CUdeviceptr addr)
{
	ENTER();
	struct block *block = block_at(addr);

	require(block->kind == DEVICE || block->kind == MANAGED,
		"cuMemFree takes what cuMemAlloc gave");
	remove_block(block);
	return 0;
}

int cuMemHostAlloc(void **addr, size_t len, unsigned flags)
{
	ENTER();
	CUdeviceptr pinned = 0;
	int result = cuda_standin.fails_pinning ?
			     CUDA_ERROR_OUT_OF_MEMORY :
			     allocate(PINNED, &pinned, len);

	*addr = (void *) (uintptr_t) pinned;
	cuda_standin.objects += !result;
	return result;
}

int cuMemFreeHost(void *addr)
{
	ENTER();
	struct block *block = block_at((uintptr_t) addr);

	require(block->kind == PINNED,
		"cuMemFreeHost takes what cuMemHostAlloc gave");
	remove_block(block);
	cuda_standin.objects--;
	return 0;
}

/* The numbers are those of CUpointer_attribute and CUmemorytype. */
static bool give_attribute(const struct block *block, int attribute, void *to)
{
	if (attribute == 2)
		*(unsigned *) to =
			!block->kind ? 0 : 2 - (block->kind == PINNED);
	else if (attribute == 7)
		*(uint64_t *) to = block->id;
	else if (attribute == 8)
		*(unsigned *) to = block->kind == MANAGED;
	else if (attribute == 9)
		*(int *) to = block->kind ? block->context->ordinal : -2;
	else if (attribute == 11)
		*(CUdeviceptr *) to = block->addr;
	else if (attribute == 12)
		*(size_t *) to = block->len;
	else
		return false;
	return true;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values,
			   CUdeviceptr addr)
{
	ENTER();
	static const struct block none;
	const struct block *block = block_in(addr, 1);

	for (unsigned i = 0; i < count; i++)
		if (!give_attribute(block ? block : &none, attributes[i],
				    values[i]))
			return CUDA_ERROR_INVALID_VALUE;
	return 0;
}

int cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr addr)
{
	ENTER();
	require(attribute == 6, "only SYNC_MEMOPS can be set");
	return block_in(addr, 1) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

int cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr addr)
{
	ENTER();
	const struct block *block = block_at(addr);
	struct handle made = {getpid(), block->fd,
			      cuda_standin.repeats_handles ? 0 : block->id,
			      addr, block->len};

	if (block->kind != DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	if (block->context != current())
		return CUDA_ERROR_INVALID_CONTEXT;
	*handle = (CUipcMemHandle){0};
	memcpy(handle, &made, sizeof(made));
	return 0;
}

static int import(CUdeviceptr *addr, const struct handle *origin)
{
	struct block *block;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", origin->pid, origin->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return CUDA_ERROR_INVALID_HANDLE;
	block = add_block(IMPORTED, fd, origin->len);
	block->origin = *origin;
	block->refs = 1;
	cuda_standin.mappings++;
	*addr = block->addr;
	return 0;
}

int cuIpcOpenMemHandle_v2(CUdeviceptr *addr, CUipcMemHandle handle,
			  unsigned flags)
{
	ENTER();
	struct handle origin;

	require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS,
		"a handle is opened with LAZY_ENABLE_PEER_ACCESS");
	memcpy(&origin, &handle, sizeof(origin));
	require(origin.pid != getpid(), "a handle is for another process");
	cuda_standin.opens++;
	if (cuda_standin.fails_opens)
		return CUDA_ERROR_MAP_FAILED;
	FOREACH_BLOCK(block)
	{
		const struct handle *old = &block->origin;

		if (block->kind != IMPORTED || block->context != current() ||
		    old->pid != origin.pid ||
		    !overlap(old->addr, old->len, origin.addr, origin.len))
			continue;
		if (memcmp(old, &origin, sizeof(origin)) != 0)
			return CUDA_ERROR_ALREADY_MAPPED;
		block->refs++;
		*addr = block->addr;
		return 0;
	}
	return import(addr, &origin);
}

int cuIpcCloseMemHandle(CUdeviceptr addr)
{
	ENTER();
	struct block *block = block_at(addr);

	require(block->kind == IMPORTED && block->context == current(),
		"a handle is closed in the context that opened it");
	if (!--block->refs) {
		remove_block(block);
		cuda_standin.mappings--;
	}
	return 0;
}
