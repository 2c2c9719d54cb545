/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that Sandia OpenSHMEM and GASNet-EX make, in their order. */
#include <stdatomic.h>
#include <stdlib.h>

#include "harness/harness.h"

#define OLD_API FI_VERSION(1, 5)
#define FOREVER (-1)
#define BASIC (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;

/* Objects are closed in the reverse of this order. */
static struct fid *objects[32];
static size_t object_count;

#define OPEN(object, call) \
	(FT_OK(call), objects[object_count++] = &(object)->fid)

static void close_objects(void)
{
	while (object_count)
		FT_OK(fi_close(objects[--object_count]));
	fi_freeinfo(info);
}

static void open_domain(struct fi_info *hints)
{
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};

	FT_OK(fi_getinfo(OLD_API, NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	OPEN(fabric, fi_fabric(info->fabric_attr, &fabric, NULL));
	OPEN(domain, fi_domain(fabric, info, &domain, NULL));
	OPEN(av, fi_av_open(domain, &av_attr, &av, NULL));
}

static struct fid_cq *open_cq(enum fi_cq_format format)
{
	struct fid_cq *cq;

	OPEN(cq, fi_cq_open(domain, &(struct fi_cq_attr){.format = format}, &cq,
			    NULL));
	return cq;
}

static struct fid_cntr *open_counter(void)
{
	struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fid_cntr *cntr;

	OPEN(cntr, fi_cntr_open(domain, &attr, &cntr, NULL));
	return cntr;
}

static struct fid_ep *open_ep(void)
{
	struct fid_ep *ep;

	OPEN(ep, fi_endpoint(domain, info, &ep, NULL));
	FT_OK(fi_ep_bind(ep, &av->fid, 0));
	return ep;
}

/* Both insert packed names with no output array, and index them by rank. */
static void exchange_names(struct fid_ep *const *eps, size_t count)
{
	char mine[count][FT_NAME_SIZE], all[ft_ranks][sizeof(mine)];

	for (size_t i = 0, size = FT_NAME_SIZE; i < count; i++)
		FT_OK(fi_getname(&eps[i]->fid, mine[i], &size));
	ft_allgather(mine, all, sizeof(mine));
	FT_EQ(fi_av_insert(av, all, count * ft_ranks, NULL, 0, NULL),
	      count * ft_ranks);
}

static struct {
	struct fid_ep *target, *context;
	struct fid_cq *cq;
	struct fid_cntr *received, *puts, *gets;
	uint64_t put_count, get_count;
} shmem;

/* The ranks were forked, so this has one address in all of them. */
static struct {
	_Atomic uint64_t word;
	long double wide;
	char bulk[FT_LONG];
} symmetric;

static struct fi_info *shmem_hints(void)
{
	struct fi_info *hints = ft_hints(&(struct ft_options){
		.caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE,
		.threading = ft_arg,
		.progress = FI_PROGRESS_AUTO,
		.tx_op_flags = FI_DELIVERY_COMPLETE,
	});
	struct fi_rx_attr *rx_attr = hints->rx_attr;

	hints->rx_attr = NULL;
	free(rx_attr);
	hints->tx_attr->inject_size = sizeof(long double);
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_key_size = 1;
	return hints;
}

static void shmem_open_endpoint(struct fid_ep **ep, uint64_t caps,
				uint64_t op_flags)
{
	info->caps = FI_RMA | FI_ATOMIC | caps;
	info->mode = info->tx_attr->mode = info->rx_attr->mode = 0;
	info->tx_attr->op_flags = op_flags;
	*ep = open_ep();
}

static void shmem_init(void)
{
	struct fid_cq *target_cq;
	struct fid_stx *stx;
	struct fid_mr *mr;

	open_domain(shmem_hints());
	FT_EQ(info->domain_attr->mr_mode, 0);
	FT_EQ(info->domain_attr->threading, ft_arg);
	target_cq = open_cq(FI_CQ_FORMAT_UNSPEC);
	shmem.cq = open_cq(FI_CQ_FORMAT_CONTEXT);
	shmem.received = open_counter();
	shmem.puts = open_counter();
	shmem.gets = open_counter();

	shmem_open_endpoint(&shmem.target, FT_REMOTE | FI_RMA_EVENT, 0);
	FT_OK(fi_ep_bind(shmem.target, &target_cq->fid, FI_TRANSMIT | FI_RECV));
	FT_OK(fi_enable(shmem.target));
	OPEN(mr, fi_mr_reg(domain, NULL, UINT64_MAX, FT_REMOTE, 0, 0,
			   FI_RMA_EVENT, &mr, NULL));
	FT_OK(fi_mr_bind(mr, &shmem.received->fid, FI_REMOTE_WRITE));

	shmem_open_endpoint(&shmem.context, FI_READ | FI_WRITE | FI_FENCE,
			    FI_DELIVERY_COMPLETE);
	FT_OK(fi_ep_bind(shmem.context, &shmem.cq->fid,
			 FI_SELECTIVE_COMPLETION | FI_TRANSMIT | FI_RECV));
	FT_OK(fi_enable(shmem.context));
	/* It binds these late, and closes the context before the endpoint. */
	OPEN(stx, fi_stx_context(domain, NULL, &stx, NULL));
	FT_OK(fi_ep_bind(shmem.context, &stx->fid, 0));
	FT_OK(fi_ep_bind(shmem.context, &shmem.puts->fid, FI_WRITE));
	FT_OK(fi_ep_bind(shmem.context, &shmem.gets->fid, FI_READ));
	exchange_names(&shmem.target, 1);
}

static void shmem_check_atomics(void)
{
	size_t count;

	for (int type = FI_INT32; type <= FI_UINT64; type++) {
		struct fid_ep *ep = shmem.context;

		FT_OK(fi_atomicvalid(ep, type, FI_SUM, &count));
		FT_OK(fi_fetch_atomicvalid(ep, type, FI_SUM, &count));
		FT_OK(fi_fetch_atomicvalid(ep, type, FI_ATOMIC_READ, &count));
		FT_OK(fi_fetch_atomicvalid(ep, type, FI_ATOMIC_WRITE, &count));
		FT_OK(fi_compare_atomicvalid(ep, type, FI_CSWAP, &count));
		FT_OK(fi_compare_atomicvalid(ep, type, FI_MSWAP, &count));
	}
}

#define PUT(call) (FT_POST(call), shmem.put_count++)
#define GET(call) (FT_POST(call), shmem.get_count++)
#define REMOTE(member) next, (uintptr_t) &symmetric.member, 0

static void shmem_quiet(void)
{
	fi_cq_read(shmem.cq, NULL, 0);
	FT_OK(fi_cntr_wait(shmem.puts, shmem.put_count, FOREVER));
	FT_OK(fi_cntr_wait(shmem.gets, shmem.get_count, FOREVER));
	FT_EQ(fi_cntr_read(shmem.puts), shmem.put_count);
	FT_EQ(fi_cntr_read(shmem.gets), shmem.get_count);
}

static void shmem_barrier(void)
{
	shmem_quiet();
	ft_barrier_idle();
}

static uint64_t shmem_peek(void)
{
	/* Relaxed: the counter that was waited on orders it. */
	return atomic_load_explicit(&symmetric.word, memory_order_relaxed);
}

static void openshmem(void)
{
	fi_addr_t next = (ft_rank + 1) % ft_ranks;
	void *bulk = ft_payload(FT_LONG, next);
	uint64_t value = 0x11, mask = 0xf0, old;
	long double wide = 1.5L;

	shmem_init();
	shmem_check_atomics();
	struct fid_ep *ep = shmem.context;

	PUT(fi_write(ep, bulk, FT_LONG, NULL, REMOTE(bulk), NULL));
	PUT(fi_inject_write(ep, &wide, sizeof(wide), REMOTE(wide)));
	PUT(fi_inject_atomic(ep, &value, 1, REMOTE(word), FI_UINT64, FI_SUM));
	shmem_quiet();
	FT_OK(fi_cntr_wait(shmem.received, 3, FOREVER));
	FT_CHECK(symmetric.wide == wide && shmem_peek() == value);
	ft_verify(symmetric.bulk, FT_LONG, ft_rank);
	shmem_barrier();

	value = 0x22;
	ft_blank(bulk, FT_LONG);
	GET(fi_read(ep, bulk, FT_LONG, NULL, REMOTE(bulk), NULL));
	GET(fi_compare_atomic(ep, &value, 1, NULL, &mask, NULL, &old, NULL,
			      REMOTE(word), FI_UINT64, FI_MSWAP, NULL));
	shmem_quiet();
	ft_verify(bulk, FT_LONG, next);
	FT_EQ(old, 0x11);
	/* A wait on a variable that an atomic changes must end too. */
	FT_OK(fi_cntr_wait(shmem.received, 4, FOREVER));
	FT_EQ(shmem_peek(), 0x21);
	FT_RETURNS(fi_cq_read(shmem.cq, &old, 1), -FI_EAGAIN);
	shmem_barrier();
	close_objects();
}

enum {
	RDMA,
	REQUEST,
	REPLY,
	GASNET_EPS
};

#define AM_MAX 8192
#define AM_BUFFER (4 * AM_MAX)

static struct {
	struct fid_ep *ep[GASNET_EPS];
	struct ft_cq tx, rx[GASNET_EPS];
	char *buffer[GASNET_EPS];
} gasnet;

static void gasnet_open_endpoint(int role)
{
	size_t least = AM_MAX;
	struct fid_ep *ep;

	info->caps = role == RDMA ? FI_RMA : FI_MSG | FI_MULTI_RECV;
	info->mode = role == RDMA ? 0 : FI_CONTEXT;
	if (role != RDMA)
		gasnet.rx[role].fid = open_cq(FI_CQ_FORMAT_DATA);
	ep = gasnet.ep[role] = open_ep();
	FT_OK(fi_ep_bind(ep, &gasnet.tx.fid->fid,
			 FI_TRANSMIT | (role == RDMA ? FI_RECV : 0)));
	if (role != RDMA) {
		FT_OK(fi_ep_bind(ep, &gasnet.rx[role].fid->fid, FI_RECV));
		FT_OK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT,
				FI_OPT_MIN_MULTI_RECV, &least, sizeof(least)));
	}
	FT_OK(fi_enable(ep));
}

static void gasnet_init(void)
{
	struct fi_info *hints = ft_hints(&(struct ft_options){
		.caps = FI_RMA | FI_MSG | FI_MULTI_RECV,
		.threading = FI_THREAD_DOMAIN,
		.av_type = FI_AV_TABLE,
		.mr_mode = BASIC | FI_MR_ENDPOINT,
		.tx_op_flags = FI_DELIVERY_COMPLETE,
	});

	hints->mode = FI_CONTEXT;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	open_domain(hints);
	int mode = info->domain_attr->mr_mode & BASIC;

	FT_CHECK(!mode || mode == BASIC);
	gasnet.tx.fid = open_cq(FI_CQ_FORMAT_DATA);
	for (int role = 0; role < GASNET_EPS; role++)
		gasnet_open_endpoint(role);
	for (int role = REQUEST; role <= REPLY; role++) {
		char *buf = gasnet.buffer[role] = ft_alloc(AM_BUFFER);
		struct fi_msg msg = {.msg_iov = &(struct iovec){buf, AM_BUFFER},
				     NULL,
				     1,
				     FI_ADDR_UNSPEC,
				     buf};

		FT_OK(fi_recvmsg(gasnet.ep[role], &msg, FI_MULTI_RECV));
	}
	exchange_names(gasnet.ep, GASNET_EPS);
}

/* The shared transmit queue alone drives all three endpoints. */
#define GASNET_POST(call)                                   \
	do {                                                \
		ssize_t ret;                                \
		while ((ret = (call)) == -FI_EAGAIN)        \
			fi_cq_read(gasnet.tx.fid, NULL, 0); \
		FT_OK(ret);                                 \
		ft_drain(&gasnet.tx, 1);                    \
	} while (0)

static void gasnet_exchange(int role, int to, int from)
{
	void *out = ft_payload(AM_MAX, ft_rank);
	struct ft_done done;

	GASNET_POST(fi_senddata(gasnet.ep[role], out, AM_MAX, NULL, ft_rank + 1,
				to * GASNET_EPS + role, out));
	while (!ft_poll(&gasnet.rx[role], &done))
		fi_cq_read(gasnet.tx.fid, NULL, 0);
	FT_CHECK(!done.err && done.buf == gasnet.buffer[role]);
	FT_EQ(done.data, from + 1);
	ft_verify(done.buf, AM_MAX, from);
}

static void gasnet_exit(void)
{
	for (int role = REQUEST; role <= REPLY; role++) {
		FT_OK(fi_cancel(&gasnet.ep[role]->fid, gasnet.buffer[role]));
		ft_await_error(&gasnet.rx[role], gasnet.buffer[role],
			       FI_ECANCELED);
	}
	close_objects();
}

static void gasnet_ex(void)
{
	int next = (ft_rank + 1) % ft_ranks;
	int previous = (ft_rank + ft_ranks - 1) % ft_ranks;
	void *segment = ft_alloc(FT_LONG), *buf = ft_payload(FT_LONG, next);
	struct fi_rma_iov mine = {0}, all[ft_ranks];
	struct fid_mr *mr;

	gasnet_init();
	OPEN(mr, fi_mr_reg(domain, segment, FT_LONG, FT_REMOTE, 0, 0, 0, &mr,
			   NULL));
	if (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		mine.addr = (uintptr_t) segment;
	mine.key = fi_mr_key(mr);
	ft_allgather(&mine, all, sizeof(mine));

	/* A long active message: a put, then a request, then its reply. */
	GASNET_POST(fi_write(gasnet.ep[RDMA], buf, FT_LONG, NULL,
			     next * GASNET_EPS, all[next].addr, all[next].key,
			     buf));
	ft_blank(buf, FT_LONG);
	GASNET_POST(fi_read(gasnet.ep[RDMA], buf, FT_LONG, NULL,
			    next * GASNET_EPS, all[next].addr, all[next].key,
			    buf));
	ft_verify(buf, FT_LONG, next);
	gasnet_exchange(REQUEST, next, previous);
	ft_verify(segment, FT_LONG, ft_rank);
	gasnet_exchange(REPLY, previous, next);
	gasnet_exit();
}

static const struct ft_case cases[] = {
	{FT_CASE(openshmem), ft_cma_on_off, .ranks = 3,
	 .arg = FI_THREAD_DOMAIN},
	{"openshmem_threaded", openshmem, .ranks = 3,
	 .arg = FI_THREAD_COMPLETION},
	{FT_CASE(gasnet_ex), ft_cma_on_off, .ranks = 3},
};

FT_MAIN(cases)
