/* SPDX-License-Identifier: BSD-2-Clause */
#include "device.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "harness/journal.h"

#define STANDIN FT_PLUGIN_DIR "/../fabtests/hmem/.libs/libcuda.so.1"

/* The override's addresses fault. Their bytes lie this far above them. */
#define ARENA_SIZE ((size_t) 1 << 30)
#define OVERRIDE_IFACE FI_HMEM_ZE
#define OVERRIDE_DEVICE 3

static char *arena;
static _Atomic size_t arena_used;
static int copies_to_failure;
static void *driver;
static char report_path[32];

_Atomic long device_override_calls;

static bool is(const char *name, const char *value)
{
	const char *found = getenv(name);

	return found && !strcmp(found, value);
}

bool device_is_cuda(void)
{
	return is("FT_DEVICE", "cuda");
}

bool device_is_real(void)
{
	return is("FT_REAL_CUDA", "1");
}

/* Once loaded, the stand-in is what smr gets for the driver's soname. */
static void load_driver(void)
{
	bool is_real = device_is_real();
	int (*init)(unsigned);

	driver = dlopen(is_real ? "libcuda.so.1" : STANDIN, RTLD_NOW);
	if (!driver && is_real)
		ft_skip("this machine has no CUDA driver (libcuda.so.1)");
	if (!driver)
		ft_fail("%s", dlerror());
	if (is_real && dlsym(driver, "cuda_standin"))
		ft_skip("the libcuda.so.1 that was found is the stand-in");
	init = dlsym(driver, "cuInit");
	if (!init || init(0))
		ft_skip("the CUDA driver finds no GPU that it can use");
}

void *device_symbol(const char *name)
{
	void *symbol;

	if (!driver)
		load_driver();
	symbol = dlsym(driver, name);
	if (!symbol)
		ft_fail("the driver lacks %s", name);
	return symbol;
}

struct standin *device_standin(void)
{
	if (device_is_real())
		ft_skip("this case steers the stand-in driver");
	return device_symbol("cuda_standin");
}

void device_select(int ordinal)
{
	CUcontext context;
	int count, device;

	CUDA(cuDeviceGetCount, &count);
	if (ordinal >= count)
		ft_skip("this machine has too few GPUs");
	CUDA(cuCtxGetCurrent, &context);
	if (context)
		CUDA(cuCtxPopCurrent_v2, &context);
	CUDA(cuDeviceGet, &device, ordinal);
	CUDA(cuDevicePrimaryCtxRetain, &context, device);
	CUDA(cuCtxPushCurrent_v2, context);
}

static void start_device(void)
{
	if (device_is_cuda()) {
		device_select(0);
		if (getenv("FT_NO_IPC"))
			device_standin()->fails_opens = true;
		if (getenv("FT_NO_PINNING"))
			device_standin()->fails_pinning = true;
		if (getenv("FT_NO_EVENTS"))
			device_standin()->fails_events = true;
	} else if (!arena) {
		arena = mmap(NULL, 2 * ARENA_SIZE, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			     0);
		FT_CHECK(arena != MAP_FAILED);
		FT_OK(mprotect(arena + ARENA_SIZE, ARENA_SIZE,
			       PROT_READ | PROT_WRITE));
	}
}

struct ft_ep *device_open(const struct ft_options *given)
{
	struct ft_options options = *given;

	start_device();
	options.caps |= DEVICE_CAPS;
	options.mr_mode |= FI_MR_HMEM;
	return ft_ep_open(&options);
}

struct ft_ep *device_connect(struct ft_ep *ep)
{
	if (!device_is_cuda())
		FT_OK(fi_set_ops(&ep->domain->fid, FI_SET_OPS_HMEM_OVERRIDE, 0,
				 &device_override, NULL));
	return ft_ep_connect(ep);
}

void *device_alloc(size_t len)
{
	CUdeviceptr addr;
	size_t at;

	if (device_is_cuda()) {
		CUDA(cuMemAlloc_v2, &addr, len);
		return (void *) (uintptr_t) addr;
	}
	at = atomic_fetch_add(&arena_used, len);
	FT_CHECK(at + len <= ARENA_SIZE);
	return arena + at;
}

void device_free(void *addr)
{
	if (device_is_cuda())
		CUDA(cuMemFree_v2, (uintptr_t) addr);
}

static bool is_in_arena(const void *addr)
{
	return (uintptr_t) addr - (uintptr_t) arena < ARENA_SIZE;
}

void device_copy(void *dst, const void *src, size_t len)
{
	if (!len)
		return;
	if (device_is_cuda()) {
		CUDA(cuMemcpy, (uintptr_t) dst, (uintptr_t) src, len);
		/* From pageable memory, that may return before the bytes land.
		 */
		if (device_is_real())
			CUDA(cuCtxSynchronize);
		return;
	}
	memcpy((char *) dst + (is_in_arena(dst) ? ARENA_SIZE : 0),
	       (const char *) src + (is_in_arena(src) ? ARENA_SIZE : 0), len);
}

struct fi_mr_attr device_attr(const struct iovec *iov, uint64_t key)
{
	return (struct fi_mr_attr){
		.mr_iov = iov,
		.iov_count = 1,
		.access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FT_REMOTE,
		.requested_key = key,
		.iface = device_is_cuda() ? FI_HMEM_CUDA : OVERRIDE_IFACE,
		.device.ze = device_is_cuda() ? 0 : OVERRIDE_DEVICE,
	};
}

void device_fail_copy(int nth)
{
	if (device_is_cuda())
		device_standin()->copies_to_failure = nth;
	else
		copies_to_failure = nth;
}

static ssize_t copy_vector(char *host, size_t len, const struct iovec *iov,
			   size_t count, size_t offset, bool to_device)
{
	size_t done = 0;

	device_override_calls++;
	if (copies_to_failure && !--copies_to_failure)
		return to_device ? -FI_EFAULT : (ssize_t) len - 1;
	for (size_t i = 0; i < count && done < len; i++) {
		size_t skip = offset < iov[i].iov_len ? offset : iov[i].iov_len;
		size_t part = iov[i].iov_len - skip;
		char *piece = (char *) iov[i].iov_base + skip;

		part = part < len - done ? part : len - done;
		FT_CHECK(device_is_cuda() || is_in_arena(piece));
		device_copy(to_device ? piece : host + done,
			    to_device ? host + done : piece, part);
		offset -= skip;
		done += part;
	}
	return (ssize_t) done;
}

static void check_device(enum fi_hmem_iface iface, uint64_t device)
{
	struct fi_mr_attr registered = device_attr(NULL, 0);

	FT_EQ(iface, registered.iface);
	FT_EQ(device, registered.device.ze);
}

static ssize_t copy_from(void *dest, size_t size, enum fi_hmem_iface iface,
			 uint64_t device, const struct iovec *iov, size_t count,
			 uint64_t offset)
{
	check_device(iface, device);
	return copy_vector(dest, size, iov, count, offset, false);
}

static ssize_t copy_to(enum fi_hmem_iface iface, uint64_t device,
		       const struct iovec *iov, size_t count, uint64_t offset,
		       const void *src, size_t size)
{
	check_device(iface, device);
	return copy_vector((void *) src, size, iov, count, offset, true);
}

struct fi_hmem_override_ops device_override = {sizeof(device_override),
					       copy_from, copy_to};

void device_keep_report(void)
{
	int fd = memfd_create("report", 0);

	FT_CHECK(fd >= 0);
	snprintf(report_path, sizeof(report_path), "/proc/self/fd/%d", fd);
	setenv("FI_SMR_REPORT_FILE", report_path, 1);
}

long device_reported(const char *text)
{
	FILE *report = fopen(report_path, "re");
	char line[512];
	long count = 0;

	FT_CHECK(report);
	while (fgets(line, sizeof(line), report))
		count += !!strstr(line, text);
	fclose(report);
	return count;
}

int device_main(int argc, char **argv, const struct ft_case *cases,
		size_t count)
{
	/* If libfabric started CUDA here, no forked rank could use it. */
	setenv("FI_HMEM", "system", 1);
	return ft_journal_main(argc, argv, cases, count);
}
