/* SPDX-License-Identifier: BSD-2-Clause */
/* What smr cannot do with device memory, it refuses with the remedy. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>

#include "cases.h"
#include "harness/child.h"
#include "harness/observe.h"
#include "harness/sandbox.h"

/* FI_OPT_CUDA_API_PERMITTED, which libfabric 1.17 lacks. */
#define CUDA_API_PERMITTED 10

#define REFUSED(call, err, text)             \
	do {                                 \
		ft_forget_warnings();        \
		FT_RETURNS(call, err);       \
		FT_EQ(ft_warnings(text), 1); \
	} while (0)

static int set_override(struct ft_ep *ep, struct fi_hmem_override_ops ops)
{
	return fi_set_ops(&ep->domain->fid, FI_SET_OPS_HMEM_OVERRIDE, 0, &ops,
			  NULL);
}

static int try_register(struct ft_ep *ep, struct iovec iov,
			enum fi_hmem_iface iface, uint64_t flags)
{
	struct fi_mr_attr attr = device_attr(&iov, 1);
	struct fid_mr *mr;
	int err;

	attr.iface = iface;
	err = fi_mr_regattr(ep->domain, &attr, flags, &mr);
	return err ? err : fi_close(&mr->fid);
}

void registrations(void)
{
	struct ft_ep *ep = device_open(&(struct ft_options){0});
	struct iovec iov = {device_alloc(100), 100}, host = {&iov, sizeof(iov)};
	struct fi_hmem_override_ops ops = device_override;

	ft_keep_warnings();
	REFUSED(try_register(ep, iov, FI_HMEM_ROCR, 0), -FI_ENOSYS,
		"FI_HMEM_ROCR");
	REFUSED(try_register(ep, iov, 99, 0), -FI_ENOSYS, "HMEM_OVERRIDE");
	if (device_is_cuda())
		REFUSED(try_register(ep, host, FI_HMEM_CUDA, 0), -FI_EINVAL,
			"as FI_HMEM_SYSTEM");
	else
		REFUSED(try_register(ep, iov, FI_HMEM_CUDA, 0), -FI_ENOSYS,
			"FI_SMR_CUDA=1");
	FT_OK(try_register(ep, host, FI_HMEM_ROCR, FI_HMEM_HOST_ALLOC));

	ops.copy_to_hmem_iov = NULL;
	REFUSED(set_override(ep, ops), -FI_EINVAL, "both functions");
	FT_OK(set_override(ep, device_override));
	FT_OK(set_override(ep, device_override));
	ops.copy_to_hmem_iov = (void *) device_override.copy_from_hmem_iov;
	REFUSED(set_override(ep, ops), -FI_EBUSY, "a new domain");
	FT_OK(try_register(ep, iov, FI_HMEM_ROCR, FI_HMEM_DEVICE_ONLY));
	REFUSED(try_register(ep, iov, FI_HMEM_ROCR, FI_RMA_PMEM), -FI_EINVAL,
		"durable");
	device_free(iov.iov_base);
}

/* Closing a domain gives its devices back. */
void too_many_devices(void)
{
	ft_keep_warnings();
	for (int round = 0; round < 2; round++) {
		struct ft_ep *ep = device_join(0);
		struct iovec iov = {device_alloc(8), 8};
		struct fi_mr_attr attr = device_attr(&iov, 1);
		struct fid_mr *mr;

		for (int i = 0; i < 2 * 255; i++) {
			attr.device.ze = i % 255;
			FT_OK(fi_mr_regattr(ep->domain, &attr, 0, &mr));
			FT_OK(fi_close(&mr->fid));
		}
		attr.device.ze = 255;
		REFUSED(fi_mr_regattr(ep->domain, &attr, 0, &mr), -FI_ENOSPC,
			"close a domain");
		ft_close(ep);
	}
}

void open_mpi_is_refused(void)
{
	struct fi_info *info = NULL,
		       *hints = ft_hints(&(struct ft_options){
			       .caps = DEVICE_CAPS, .mr_mode = FI_MR_HMEM});

	if (!dlopen("libopen-pal.so.40", RTLD_LAZY) &&
	    !dlopen("libopen-pal.so.80", RTLD_LAZY))
		ft_skip("Open MPI is not installed");
	FT_RETURNS(fi_getinfo(FT_API, NULL, NULL, 0, hints, &info),
		   ft_arg ? 0 : -FI_ENODATA);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

/* Neither the iface nor a descriptor is looked at. */
void without_hmem(void)
{
	struct ft_ep *ep = ft_join(.mr_mode = FI_MR_HMEM);
	struct fi_info *info = fi_dupinfo(ep->info);
	void *junk = (void *) 1;
	char out[8] = "payload", in[8];
	struct iovec iov = {in, sizeof(in)};
	struct fid_ep *refused;

	ft_keep_warnings();
	FT_CHECK(!(info->caps & FI_HMEM));
	FT_OK(try_register(ep, iov, FI_HMEM_CUDA, 0));
	FT_POST(fi_recvv(ep->fid, &iov, &junk, 1, 0, in));
	FT_POST(fi_send(ep->fid, out, sizeof(out), junk, 0, out));
	ft_expect(&ep->rx, .context = in, .len = sizeof(in));
	REFUSED(set_override(ep, device_override), -FI_ENOSYS, "with FI_HMEM");
	info->caps |= FI_HMEM;
	REFUSED(fi_endpoint(ep->domain, info, &refused, NULL), -FI_EINVAL,
		"its domain has not");
	fi_freeinfo(info);
}

static void refuse_local_buffers(struct ft_ep *ep, struct buffer *host,
				 struct buffer *device)
{
	struct fi_ioc ioc = {device->addr, 1};

	REFUSED(fi_atomicv(ep->fid, &ioc, &device->desc, 1, RECEIVER, 0,
			   host->key, FI_UINT8, FI_SUM, NULL),
		-FI_EOPNOTSUPP, "no device memory");
	for (int i = 0; i < 3; i++) {
		struct buffer *b[3] = {host, host, host};

		b[i] = device;
		REFUSED(fi_compare_atomic(ep->fid, b[0]->addr, 1, b[0]->desc,
					  b[1]->addr, b[1]->desc, b[2]->addr,
					  b[2]->desc, RECEIVER, 0, host->key,
					  FI_UINT8, FI_CSWAP, NULL),
			-FI_EOPNOTSUPP, "no device memory");
	}
}

void atomics(void)
{
	struct ft_ep *ep = ft_meet(device_join(0));
	struct buffer host = buffer_open(ep, 16, HOST);
	struct buffer device = buffer_open(ep, 16, DEVICE);
	uint8_t ones[2] = {1, 1}, before = host.addr[0], old;

	ft_keep_warnings();
	ft_barrier();
	if (ft_rank == SENDER) {
		refuse_local_buffers(ep, &host, &device);
		for (size_t count = 1; count <= 2; count++) {
			FT_POST(fi_atomic(ep->fid, ones, count, NULL, RECEIVER,
					  0, device.key, FI_UINT8, FI_SUM,
					  ones));
			ft_await_error(&ep->tx, ones, FI_EOPNOTSUPP);
		}
		FT_POST(fi_fetch_atomic(ep->fid, ones, 1, NULL, &old, NULL,
					RECEIVER, 0, host.key, FI_UINT8, FI_SUM,
					ones));
		ft_await(&ep->tx, ones);
		FT_EQ(old, before);
	}
	ft_barrier();
	if (ft_rank == RECEIVER) {
		FT_EQ(ft_warnings("keep the target in host memory"), 2);
		FT_EQ((uint8_t) host.addr[0], before + 1);
	}
	buffer_verify(&device, 0, 0);
	buffer_close(&host);
	buffer_close(&device);
}

static int permit_cuda(struct ft_ep *ep, bool is_permitted)
{
	return fi_setopt(&ep->fid->fid, FI_OPT_ENDPOINT, CUDA_API_PERMITTED,
			 &is_permitted, sizeof(is_permitted));
}

/* An override takes over even the buffers that were registered before it. */
void cuda_forbidden(void)
{
	struct standin *standin = device_standin();
	struct ft_ep *ep = device_join(0);
	struct buffer buffer = buffer_open(ep, FT_LONG, DEVICE);
	long calls, copies;

	ft_keep_warnings();
	buffer_pass(ep, &buffer, 1);
	FT_OK(permit_cuda(ep, true));
	REFUSED(permit_cuda(ep, false), -FI_EOPNOTSUPP, "HMEM_OVERRIDE");
	FT_OK(set_override(ep, device_override));
	FT_OK(permit_cuda(ep, false));
	calls = standin->calls;
	copies = standin->copies;
	buffer_pass(ep, &buffer, 2);
	FT_CHECK(device_override_calls > 0);
	FT_EQ(standin->copies, copies);
	/* The override's own, and one to fill or check the buffer. */
	FT_EQ(standin->calls - calls, device_override_calls + 1);
	buffer_close(&buffer);
}

void no_driver(void)
{
	struct ft_ep *ep = ft_open(.caps = DEVICE_CAPS, .mr_mode = FI_MR_HMEM);

	if (dlopen("libcuda.so.1", RTLD_LAZY))
		ft_skip("this machine has a CUDA driver");
	ft_keep_warnings();
	REFUSED(try_register(ep, (struct iovec){ep, 8}, FI_HMEM_CUDA, 0),
		-FI_ENOSYS, "install an NVIDIA driver");
}

static void touch(long addr)
{
	ft_limit(RLIMIT_CORE, 0);
	signal(SIGSEGV, SIG_DFL);
	*(volatile char *) addr = 1;
}

/* Without this, the other cases would not show that smr keeps its hands off. */
void memory_faults(void)
{
	void *addr;

	device_open(&(struct ft_options){0});
	addr = device_alloc(100);
	ft_reap(ft_spawn(touch, (long) addr), SIGSEGV);
	device_free(addr);
}
