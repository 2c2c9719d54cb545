/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics: every valid pair against a model, every call, and contention. */
#include <complex.h>
#include <pthread.h>
#include <string.h>

#include "harness/harness.h"
#include "harness/numbers.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)
#define KEY 7
#define WINDOW 65536
#define OPS (FI_MSWAP + 1)
#define ELEMENTS 27
#define UPDATES 2000

enum {
	INITIATOR,
	TARGET
};
enum kind {
	UPDATE,
	FETCH,
	COMPARE,
	KINDS
};

#define WIDTH(id, type) [id] = sizeof(type),
static const size_t widths[] = {FT_EACH_TYPE(WIDTH)};

/* The model computes on small whole numbers, which every type holds. */
static void store(int datatype, void *array, size_t index, ft_number value)
{
	ft_store(datatype, (char *) array + index * widths[datatype], value);
}

static ft_number load(int datatype, const void *array, size_t index)
{
	return ft_load(datatype,
		       (const char *) array + index * widths[datatype]);
}

/* Three values for each of three roles give all ELEMENTS combinations. */
static ft_number sample(int type, size_t index)
{
	bool is_unsigned = ft_is_integer(type) && type % 2;
	const ft_number values[] = {0, ft_is_complex(type) ? 6 + 2 * I : 6,
				    is_unsigned ? 11 : -11};

	return values[index % 3];
}

static bool swaps(int op, ft_number target, ft_number compare)
{
	long double t = creall(target), c = creall(compare);
	const bool holds[] = {compare == target, compare != target, c <= t,
			      c<t, c >= t, c> t};

	return holds[op - FI_CSWAP];
}

static ft_number model(int op, ft_number target, ft_number operand,
		       ft_number compare)
{
	long t = (long) creall(target), o = (long) creall(operand);
	long mask = (long) creall(compare);
	bool t_set = target != 0, o_set = operand != 0;
	const ft_number results[] = {
		[FI_MIN] = o < t ? o : t,
		[FI_MAX] = o > t ? o : t,
		[FI_SUM] = target + operand,
		[FI_PROD] = target * operand,
		[FI_LOR] = t_set || o_set,
		[FI_LAND] = t_set && o_set,
		[FI_BOR] = t | o,
		[FI_BAND] = t & o,
		[FI_LXOR] = t_set != o_set,
		[FI_BXOR] = t ^ o,
		[FI_ATOMIC_READ] = target,
		[FI_ATOMIC_WRITE] = operand,
		[FI_MSWAP] = (o & mask) | (t & ~mask),
	};

	if (op >= FI_CSWAP && op <= FI_CSWAP_GT)
		return swaps(op, target, compare) ? operand : target;
	return results[op];
}

/* What fi_atomic(3) defines. */
static bool is_defined(int type, int op, enum kind kind)
{
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR ||
		       op == FI_MSWAP;
	bool ordered = op == FI_MIN || op == FI_MAX ||
		       (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if (type >= (int) FT_COUNT(widths) || op >= OPS ||
	    (kind == COMPARE) != (op >= FI_CSWAP) ||
	    (kind == UPDATE && op == FI_ATOMIC_READ))
		return false;
	return bitwise ? ft_is_integer(type) :
			 !(ordered && ft_is_complex(type));
}

static int valid(struct ft_ep *ep, int type, int op, enum kind kind,
		 size_t *count)
{
	return (kind == UPDATE ? fi_atomicvalid :
		kind == FETCH  ? fi_fetch_atomicvalid :
				 fi_compare_atomicvalid)(ep->fid, type, op,
							count);
}

static char *window;

static struct ft_ep *expose(struct ft_ep *ep)
{
	window = memset(ft_alloc(WINDOW), 0, WINDOW);
	ft_register(ep, window, WINDOW, FT_REMOTE, KEY);
	ft_barrier_idle();
	return ep;
}

struct request {
	int type, op;
	enum kind kind;
	size_t count, offset;
	void *operand, *compare, *result;
};

static ssize_t try_atomic(struct ft_ep *ep, fi_addr_t to,
			  const struct request *r)
{
	if (r->kind == UPDATE)
		return fi_atomic(ep->fid, r->operand, r->count, NULL, to,
				 r->offset, KEY, r->type, r->op, r->result);
	if (r->kind == FETCH)
		return fi_fetch_atomic(ep->fid, r->operand, r->count, NULL,
				       r->result, NULL, to, r->offset, KEY,
				       r->type, r->op, r->result);
	return fi_compare_atomic(ep->fid, r->operand, r->count, NULL,
				 r->compare, NULL, r->result, NULL, to,
				 r->offset, KEY, r->type, r->op, r->result);
}

/* The target is a second endpoint of this process, so its memory is in view. */
static void check_request(struct ft_ep *ep, struct request r)
{
	size_t size = r.count * widths[r.type];
	char *target = window + r.offset;

	ft_note("type %d, op %d, kind %d, count %zu", r.type, r.op, r.kind,
		r.count);
	r.operand = ft_alloc(size);
	r.compare = ft_alloc(size);
	r.result = ft_alloc(size);
	ft_blank(target, size + 1);
	for (size_t i = 0; i < r.count; i++) {
		store(r.type, target, i, sample(r.type, i + 1));
		store(r.type, r.operand, i, sample(r.type, i / 3 + 2));
		store(r.type, r.compare, i, sample(r.type, i / 9 + 1));
	}
	FT_POST(try_atomic(ep, 0, &r));
	ft_expect(&ep->tx, .context = r.result,
		  .flags = FI_ATOMIC | (r.kind == UPDATE ? FI_WRITE : FI_READ));
	for (size_t i = 0; i < r.count; i++) {
		ft_number old = sample(r.type, i + 1);

		FT_CHECK(load(r.type, target, i) ==
			 model(r.op, old, load(r.type, r.operand, i),
			       load(r.type, r.compare, i)));
		FT_CHECK(r.kind == UPDATE || load(r.type, r.result, i) == old);
	}
	ft_verify_blank(target + size, 1);
	ft_free(r.operand);
	ft_free(r.compare);
	ft_free(r.result);
}

static void check_pair(struct ft_ep *ep, struct request r)
{
	static const uint64_t query_flags[] = {0, FI_FETCH_ATOMIC,
					       FI_COMPARE_ATOMIC};
	int want = is_defined(r.type, r.op, r.kind) ? 0 : -FI_EOPNOTSUPP;
	struct fi_atomic_attr attr;
	size_t most;

	ft_note("type %d, op %d, kind %d", r.type, r.op, r.kind);
	FT_RETURNS(valid(ep, r.type, r.op, r.kind, &most), want);
	FT_RETURNS(fi_query_atomic(ep->domain, r.type, r.op, &attr,
				   query_flags[r.kind]),
		   want);
	r.operand = r.compare = r.result = window;
	r.count = want ? 1 : most + 1;
	FT_RETURNS(FT_RETRY(try_atomic(ep, 0, &r)), want ? want : -FI_EMSGSIZE);
	if (want)
		return;
	FT_CHECK(most >= ELEMENTS && attr.count == most);
	FT_EQ(attr.size, widths[r.type]);
	r.count = 1;
	check_request(ep, r);
	r.count = most;
	check_request(ep, r);
	r.count = ELEMENTS;
	r.offset = 61; /* misaligned */
	check_request(ep, r);
}

static void every_pair(void)
{
	struct ft_ep *target = expose(ft_open(.caps = CAPS));
	struct ft_ep *ep =
		ft_open(.caps = CAPS, .tx_op_flags = FI_DELIVERY_COMPLETE);

	ft_insert(ep, target->name);
	for (int type = 0; type < 32; type++)
		for (int op = 0; op < 32; op++)
			for (int kind = 0; kind < KINDS; kind++)
				check_pair(ep, (struct request){
						       .type = type, op, kind});
}

static void expect_pair(const uint32_t *got, uint32_t first, uint32_t second)
{
	FT_EQ(got[0], first);
	FT_EQ(got[1], second);
}

/* Each vector lists its two elements backwards. */
static void vector_calls(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));
	uint32_t operand[] = {1, 2}, compare[] = {0, 4}, result[2];
	struct fi_ioc operands[] = {{&operand[1], 1}, {&operand[0], 1}};
	struct fi_ioc compares[] = {{&compare[1], 1}, {&compare[0], 1}};
	struct fi_ioc results[] = {{&result[1], 1}, {&result[0], 1}};
	fi_addr_t to = !ft_rank;

	FT_POST(fi_atomicv(ep->fid, operands, NULL, 2, to, 0, KEY, FI_UINT32,
			   FI_SUM, ep));
	ft_await(&ep->tx, ep);
	FT_POST(fi_fetch_atomicv(ep->fid, operands, NULL, 2, results, NULL, 2,
				 to, 0, KEY, FI_UINT32, FI_SUM, ep));
	ft_await(&ep->tx, ep);
	expect_pair(result, 1, 2);
	FT_POST(fi_compare_atomicv(ep->fid, operands, NULL, 2, compares, NULL,
				   2, results, NULL, 2, to, 0, KEY, FI_UINT32,
				   FI_CSWAP, ep));
	ft_await(&ep->tx, ep);
	expect_pair(result, 2, 4);
	ft_barrier();
	expect_pair((uint32_t *) window, 2, 2);
}

static void msg_calls(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));
	uint32_t operand[] = {1, 2}, compare[] = {0, 4}, result[2];
	struct fi_ioc compares = {compare, 2}, results = {result, 2};
	struct fi_rma_ioc remote[] = {{4, 1, KEY}, {0, 1, KEY}};
	struct fi_msg_atomic msg = {.msg_iov = &(struct fi_ioc){operand, 2},
				    NULL,
				    1,
				    !ft_rank,
				    remote,
				    2,
				    FI_UINT32,
				    FI_SUM,
				    ep,
				    99};

	FT_POST(fi_atomicmsg(ep->fid, &msg, FI_INJECT | FI_REMOTE_CQ_DATA));
	ft_await(&ep->tx, ep);
	ft_expect(&ep->rx, .data = 99,
		  .flags = FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	FT_POST(fi_fetch_atomicmsg(ep->fid, &msg, &results, NULL, 1, 0));
	ft_await(&ep->tx, ep);
	expect_pair(result, 1, 2);
	msg.op = FI_CSWAP;
	FT_POST(fi_compare_atomicmsg(ep->fid, &msg, &compares, NULL, 1,
				     &results, NULL, 1, 0));
	ft_await(&ep->tx, ep);
	expect_pair(result, 2, 4);
	ft_barrier();
	expect_pair((uint32_t *) window, 2, 2);
}

static void ordered(void)
{
	struct ft_ep *ep = expose(
		ft_join(.caps = CAPS,
			.order = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
				 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW));
	uint64_t *seen = ft_alloc(UPDATES * sizeof(*seen));

	for (uint64_t i = 0; i < UPDATES; i++) {
		FT_POST(fi_inject_atomic(ep->fid, &i, 1, !ft_rank, 0, KEY,
					 FI_UINT64, FI_ATOMIC_WRITE));
		FT_POST(fi_fetch_atomic(ep->fid, NULL, 1, NULL, &seen[i], NULL,
					!ft_rank, 0, KEY, FI_UINT64,
					FI_ATOMIC_READ, NULL));
	}
	ft_drain(&ep->tx, UPDATES);
	for (uint64_t i = 0; i < UPDATES; i++)
		FT_EQ(seen[i], i);
	ft_expect_none(&ep->tx);
}

static void *serve(void *ep)
{
	ft_drive(ep, true);
	while (!__atomic_load_n((bool *) ft_scratch(), __ATOMIC_RELAXED))
		ft_progress();
	return NULL;
}

/* Draws tickets from one counter, and marks each in the shared scratch. */
static void draw_tickets(struct ft_ep *ep, fi_addr_t to, int type)
{
	size_t width = widths[type];
	char *one = ft_alloc(width), *tickets = ft_alloc(UPDATES * width);
	char *drawn = (char *) ft_scratch() + 1;

	store(type, one, 0, 1);
	for (size_t i = 0; i < UPDATES; i++)
		FT_POST(fi_fetch_atomic(ep->fid, one, 1, NULL,
					tickets + i * width, NULL, to, 0, KEY,
					type, FI_SUM, NULL));
	ft_drain(&ep->tx, UPDATES);
	for (size_t i = 0; i < UPDATES; i++)
		drawn[(size_t) creall(load(type, tickets, i))] = true;
}

/* Rank 0 serves one region through two endpoints, each with its own thread. */
static void contention(void)
{
	struct ft_ep *ep = expose(ft_join(.caps = CAPS));
	struct ft_ep *second = ft_open(.caps = CAPS, .sibling = ep);
	char names[ft_ranks][FT_NAME_SIZE], *drawn = (char *) ft_scratch() + 1;
	int total = (ft_ranks - 1) * UPDATES;
	pthread_t thread;

	ft_allgather(second->name, names, FT_NAME_SIZE);
	ft_drive(second, false);
	if (ft_rank) {
		draw_tickets(ep, ft_rank % 2 ? ft_insert(ep, names[0]) : 0,
			     ft_arg);
		return;
	}
	FT_OK(pthread_create(&thread, NULL, serve, second));
	ft_barrier();
	/* Relaxed: the flag carries no data. */
	__atomic_store_n((bool *) ft_scratch(), true, __ATOMIC_RELAXED);
	FT_OK(pthread_join(thread, NULL));
	FT_EQ(creall(load(ft_arg, window, 0)), total);
	FT_CHECK(!memchr(drawn, false, total));
}

static const struct ft_case cases[] = {
	{FT_CASE(every_pair), .ranks = 1},
	{FT_CASE(vector_calls)},
	{FT_CASE(msg_calls)},
	{FT_CASE(ordered), ft_cma_on_off},
	{"contended_integer", contention, .ranks = 5, .arg = FI_UINT64},
	{"contended_float", contention, .ranks = 5, .arg = FI_FLOAT},
	{"contended_wide", contention, .ranks = 5,
	 .arg = FI_LONG_DOUBLE_COMPLEX},
};

FT_MAIN(cases)
