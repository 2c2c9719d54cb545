/* SPDX-License-Identifier: BSD-2-Clause */
#include <complex.h>
#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../fabtests/harness/numbers.h"
#include "mem/atomic_op.h"
#include "util/compiler.h"

enum {
	TYPES = FI_UINT128 + 1,
	OPS = FI_MSWAP + 1,
	WIDEST = 32
};

static bool is_defined(unsigned type, unsigned op)
{
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return ft_is_integer(type);
	if (op <= FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT))
		return !ft_is_complex(type);
	return true;
}

#define CHECK_WIDTH(id, type) cr_assert_eq(smr_atomic_width(id), sizeof(type));

Test(atomic_op, knows_the_valid_pairs)
{
	FT_EACH_TYPE(CHECK_WIDTH)
	for (unsigned type = 0; type < TYPES + 2; type++) {
		for (unsigned op = 0; op < OPS + 2; op++) {
			bool ok = type < TYPES && op < OPS &&
				  is_defined(type, op);

			cr_assert_eq(
				smr_atomic_valid(type, op, SMR_ATOMIC_WRITE),
				ok && op < FI_CSWAP && op != FI_ATOMIC_READ);
			cr_assert_eq(
				smr_atomic_valid(type, op, SMR_ATOMIC_FETCH),
				ok && op < FI_CSWAP);
			cr_assert_eq(
				smr_atomic_valid(type, op, SMR_ATOMIC_COMPARE),
				ok && op >= FI_CSWAP);
		}
	}
	cr_assert_eq(smr_atomic_width(~0u), 0);
	cr_assert_not(smr_atomic_valid(FI_INT8, ~0u, SMR_ATOMIC_WRITE));
	cr_assert_not(smr_atomic_valid(FI_INT8, FI_SUM, 32));
}

Test(atomic_op, native_needs_width_and_alignment)
{
	alignas(16) char memory[16] = {0};

	cr_assert(smr_atomic_is_native(FI_INT8, memory + 1));
	cr_assert(smr_atomic_is_native(FI_FLOAT_COMPLEX, memory + 8));
	cr_assert_not(smr_atomic_is_native(FI_FLOAT_COMPLEX, memory + 4));
	cr_assert(smr_atomic_is_native(FI_INT128, memory));
	cr_assert_not(smr_atomic_is_native(FI_DOUBLE_COMPLEX, memory + 8));
	cr_assert_not(smr_atomic_is_native(FI_LONG_DOUBLE_COMPLEX, memory));
	cr_assert_not(smr_atomic_is_native(TYPES, memory));
}

enum {
	CASES = 5
};

static const int targets[CASES] = {6, 0, 5, 0, 9};
static const int operands[CASES] = {3, 7, 0, 0, 12};
static const int compares[CASES] = {6, 2, 4, 0, 10};

/* Worked out from fi_atomic(3). */
static const int outcomes[OPS][CASES] = {
	[FI_MIN] = {3, 0, 0, 0, 9},
	[FI_MAX] = {6, 7, 5, 0, 12},
	[FI_SUM] = {9, 7, 5, 0, 21},
	[FI_PROD] = {18, 0, 0, 0, 108},
	[FI_LOR] = {1, 1, 1, 0, 1},
	[FI_LAND] = {1, 0, 0, 0, 1},
	[FI_LXOR] = {0, 1, 1, 0, 0},
	[FI_BOR] = {7, 7, 5, 0, 13},
	[FI_BAND] = {2, 0, 0, 0, 8},
	[FI_BXOR] = {5, 7, 5, 0, 5},
	[FI_ATOMIC_READ] = {6, 0, 5, 0, 9},
	[FI_ATOMIC_WRITE] = {3, 7, 0, 0, 12},
	[FI_CSWAP] = {3, 0, 5, 0, 9},
	[FI_CSWAP_NE] = {6, 7, 0, 0, 12},
	[FI_CSWAP_LE] = {3, 0, 0, 0, 9},
	[FI_CSWAP_LT] = {6, 0, 0, 0, 9},
	[FI_CSWAP_GE] = {3, 7, 5, 0, 12},
	[FI_CSWAP_GT] = {6, 7, 5, 0, 12},
	[FI_MSWAP] = {2, 2, 1, 0, 9},
};

static void check_pair(unsigned type, unsigned op, size_t skew)
{
	alignas(WIDEST) char memory[4][(CASES + 1) * WIDEST];
	char *target = memory[0] + skew, *operand = memory[1] + 1;
	char *compare = memory[2] + 3, *result = memory[3] + 5;
	size_t width = smr_atomic_width(type);

	memset(memory, 'x', sizeof(memory));
	for (size_t i = 0; i < CASES; i++) {
		ft_store(type, target + i * width, targets[i]);
		ft_store(type, operand + i * width, operands[i]);
		ft_store(type, compare + i * width, compares[i]);
	}
	smr_atomic_apply(&(struct smr_atomic_args){
		type, op, target, op == FI_ATOMIC_READ ? NULL : operand,
		op >= FI_CSWAP ? compare : NULL, result, CASES});
	for (size_t i = 0; i < CASES; i++)
		cr_assert(
			ft_load(type, target + i * width) == outcomes[op][i] &&
				ft_load(type, result + i * width) == targets[i],
			"datatype %u, op %u, case %zu", type, op, i);
	cr_assert(target[CASES * width] == 'x' && result[CASES * width] == 'x');
}

Test(atomic_op, every_pair_aligned_or_not)
{
	for (unsigned type = 0; type < TYPES; type++)
		for (unsigned op = 0; op < OPS; op++)
			for (size_t skew = 0; skew < 2; skew++)
				if (is_defined(type, op))
					check_pair(type, op, skew);
}

Test(atomic_op, signs_overflow_nans_and_imaginary_parts)
{
	static const struct {
		unsigned type, op;
		ft_number target, operand, compare, outcome;
	} cases[] = {
		{FI_INT8, FI_MIN, 1, -1, 0, -1},
		{FI_UINT8, FI_MIN, 1, 255, 0, 1},
		{FI_INT128, FI_MAX, -0x1p100, 1, 0, 1},
		{FI_UINT128, FI_MAX, 1, 0x1p127, 0, 0x1p127},
		{FI_INT32, FI_SUM, INT32_MAX, 1, 0, INT32_MIN},
		{FI_UINT16, FI_PROD, 65535, 65535, 0, 1},
		{FI_INT128, FI_PROD, 0x1p126, 2, 0, -0x1p127},
		{FI_UINT128, FI_MSWAP, 0, 0x3p100, 0x1p100, 0x1p100},
		{FI_UINT128, FI_LAND, 0x1p100, 0x1p90, 0, 1},
		{FI_FLOAT, FI_SUM, 0.5, 0.25, 0, 0.75},
		{FI_DOUBLE, FI_MIN, 1, NAN, 0, 1},
		{FI_DOUBLE, FI_CSWAP, 0.0, 2, -0.0, 2},
		{FI_DOUBLE, FI_CSWAP, 1, 2, NAN, 1},
		{FI_DOUBLE, FI_CSWAP_NE, NAN, 2, NAN, 2},
		{FI_DOUBLE, FI_CSWAP_GE, 1, 2, NAN, 1},
		{FI_FLOAT, FI_LOR, -0.0, 0, 0, 0},
		{FI_FLOAT_COMPLEX, FI_PROD, 1 + 2 * I, 3 + 4 * I, 0,
		 -5 + 10 * I},
		{FI_DOUBLE_COMPLEX, FI_LAND, I, 2 * I, 0, 1},
		{FI_LONG_DOUBLE_COMPLEX, FI_CSWAP, 1 + I, 2, 1, 1 + I},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ft_number target, operand, compare;
		unsigned type = cases[i].type;

		ft_store(type, &target, cases[i].target);
		ft_store(type, &operand, cases[i].operand);
		ft_store(type, &compare, cases[i].compare);
		smr_atomic_apply(&(struct smr_atomic_args){type, cases[i].op,
							   &target, &operand,
							   &compare, NULL, 1});
		cr_assert(ft_load(type, &target) == cases[i].outcome,
			  "case %zu", i);
	}
}

enum {
	THREADS = 4,
	ADDITIONS = 50000
};

struct counter {
	unsigned type;
	void *target;
};

static void counter_add_one(const struct counter *counter)
{
	ft_number one;

	ft_store(counter->type, &one, 1);
	smr_atomic_apply(&(struct smr_atomic_args){
		counter->type, FI_SUM, counter->target, &one, NULL, NULL, 1});
}

static void *counter_run(void *counter)
{
	for (int i = 0; i < ADDITIONS; i++)
		counter_add_one(counter);
	return NULL;
}

static void check_threads(unsigned type, size_t skew)
{
	alignas(WIDEST) char memory[2 * WIDEST] = {0};
	struct counter counter = {type, memory + skew};
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		cr_assert(!pthread_create(&threads[i], NULL, counter_run,
					  &counter));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	cr_assert(ft_load(type, counter.target) == THREADS * ADDITIONS);
}

Test(atomic_op, threads_lose_no_update)
{
	check_threads(FI_UINT32, 0);
	check_threads(FI_DOUBLE, 0);
	check_threads(FI_UINT64, 1);
	check_threads(FI_INT128, 0);
	check_threads(FI_LONG_DOUBLE_COMPLEX, 0);
}

static void child_await(pid_t child)
{
	int status;

	cr_assert_gt(child, 0);
	cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

Test(atomic_op, processes_lose_no_native_update)
{
	struct counter counter = {FI_DOUBLE,
				  mmap(NULL, 8, PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
	pid_t child;

	cr_assert_neq(counter.target, MAP_FAILED);
	child = fork();
	counter_run(&counter);
	if (!child)
		_exit(0);
	child_await(child);
	cr_assert(ft_load(FI_DOUBLE, counter.target) == 2 * ADDITIONS);
}

static atomic_bool forks_done; /* relaxed: it publishes nothing */

static void *counter_run_during_forks(void *counter)
{
	while (!atomic_load_explicit(&forks_done, memory_order_relaxed))
		counter_add_one(counter);
	return NULL;
}

Test(atomic_op, a_child_finds_the_lock_free)
{
	long double _Complex total = 0;
	struct counter counter = {FI_LONG_DOUBLE_COMPLEX, &total};
	pthread_t thread;

	cr_assert(!pthread_create(&thread, NULL, counter_run_during_forks,
				  &counter));
	for (int i = 0; i < 30; i++) {
		pid_t child = fork();

		if (!child) {
			alarm(30);
			counter_add_one(&counter);
			_exit(0);
		}
		child_await(child);
	}
	atomic_store_explicit(&forks_done, true, memory_order_relaxed);
	pthread_join(thread, NULL);
}
