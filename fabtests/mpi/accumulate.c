/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Every one-sided operation on every type, in each of the calls that take one.
 * It lists those that are wrong, since Open MPI's own windows have some.
 */
#include <complex.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

#define COUNT 3

enum kind {
	INTEGER = 1,
	REAL = 2,
	COMPLEX = 4,
	LOGICAL = 8,
	BITS = 16,
	ANY = 31
};

/* Negative values show an operation that takes its operands for unsigned. */
static const int targets[COUNT] = {5, -7, 0}, operands[COUNT] = {-3, 2, 1};

#define EACH_TYPE(X)                                                    \
	X(int8, int8_t, MPI_INT8_T, INTEGER)                            \
	X(uint8, uint8_t, MPI_UINT8_T, INTEGER)                         \
	X(int16, int16_t, MPI_INT16_T, INTEGER)                         \
	X(uint16, uint16_t, MPI_UINT16_T, INTEGER)                      \
	X(int32, int32_t, MPI_INT32_T, INTEGER)                         \
	X(uint32, uint32_t, MPI_UINT32_T, INTEGER)                      \
	X(int64, int64_t, MPI_INT64_T, INTEGER)                         \
	X(uint64, uint64_t, MPI_UINT64_T, INTEGER)                      \
	X(plain_int, int, MPI_INT, INTEGER)                             \
	X(plain_long, long, MPI_LONG, INTEGER)                          \
	X(single, float, MPI_FLOAT, REAL)                               \
	X(twice, double, MPI_DOUBLE, REAL)                              \
	X(extended, long double, MPI_LONG_DOUBLE, REAL)                 \
	X(single_complex, float complex, MPI_C_FLOAT_COMPLEX, COMPLEX)  \
	X(twice_complex, double complex, MPI_C_DOUBLE_COMPLEX, COMPLEX) \
	X(boolean, bool, MPI_C_BOOL, LOGICAL)                           \
	X(byte, unsigned char, MPI_BYTE, BITS)

#define DEFINE(name, type, handle, kind)                                       \
	static void fill_##name(void *buf, const int *values)                  \
	{                                                                      \
		for (int i = 0; i < COUNT; i++)                                \
			((__typeof__(type) *) buf)[i] = (type) values[i];      \
	}                                                                      \
	static bool equal_##name(const void *a, const void *b, int count)      \
	{                                                                      \
		while (count-- &&                                              \
		       ((const type *) a)[count] == ((const type *) b)[count]) \
			;                                                      \
		return count < 0;                                              \
	}

EACH_TYPE(DEFINE)

struct type {
	const char *name;
	MPI_Datatype handle;
	enum kind kind;
	void (*fill)(void *buf, const int *values);
	bool (*equal)(const void *a, const void *b, int count);
};

struct op {
	const char *name;
	MPI_Op handle;
	int kinds;
};

enum call {
	ACCUMULATE_ONE,
	ACCUMULATE,
	GET_ACCUMULATE,
	FETCH_AND_OP,
	CALLS
};

typedef double complex values[COUNT];

static values *exposed;
static MPI_Win window;

static void start(enum call call, const struct type *type, MPI_Op op,
		  const void *operand, void *fetched)
{
	MPI_Datatype handle = type->handle;
	int count = call == ACCUMULATE ? COUNT : 1;

	if (call == FETCH_AND_OP)
		MPI_Fetch_and_op(operand, fetched, handle, job_next, 0, op,
				 window);
	else if (call == GET_ACCUMULATE)
		MPI_Get_accumulate(operand, COUNT, handle, fetched, COUNT,
				   handle, job_next, 0, COUNT, handle, op,
				   window);
	else
		MPI_Accumulate(operand, count, handle, job_next, 0, count,
			       handle, op, window);
}

/* The MPI's own local reduction says what is right. */
static void check(enum call call, const struct type *type, const struct op *op)
{
	int count = call == ACCUMULATE || call == GET_ACCUMULATE ? COUNT : 1;
	values before, operand, expected, fetched = {0};

	type->fill(before, targets);
	type->fill(operand, operands);
	type->fill(expected, op->handle == MPI_REPLACE ? operands : targets);
	if (op->handle != MPI_REPLACE && op->handle != MPI_NO_OP)
		MPI_Reduce_local(operand, expected, count, type->handle,
				 op->handle);
	type->fill(exposed, targets);
	MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
	start(call, type, op->handle, operand, fetched);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	if (!type->equal(exposed, expected, count) ||
	    (call >= GET_ACCUMULATE && !type->equal(fetched, before, count)))
		printf("wrong: %s on %s in call %d\n", op->name, type->name,
		       call);
	job_count_verified(count);
}

#define TYPE(name, type, handle, kind) \
	{#handle, handle, kind, fill_##name, equal_##name},
#define OP(handle, kinds)              \
	{                              \
#handle, handle, kinds \
	}

int main(void)
{
	job_start(MPI_THREAD_SINGLE);

	const struct type types[] = {EACH_TYPE(TYPE)};
	const struct op ops[] = {
		OP(MPI_MIN, INTEGER | REAL),
		OP(MPI_MAX, INTEGER | REAL),
		OP(MPI_SUM, INTEGER | REAL | COMPLEX),
		OP(MPI_PROD, INTEGER | REAL | COMPLEX),
		OP(MPI_LAND, INTEGER | LOGICAL),
		OP(MPI_LOR, INTEGER | LOGICAL),
		OP(MPI_LXOR, INTEGER | LOGICAL),
		OP(MPI_BAND, INTEGER | BITS),
		OP(MPI_BOR, INTEGER | BITS),
		OP(MPI_BXOR, INTEGER | BITS),
		OP(MPI_REPLACE, ANY),
		OP(MPI_NO_OP, ANY),
	};

	exposed = job_alloc(sizeof(*exposed));
	MPI_Win_create(exposed, sizeof(*exposed), 1, MPI_INFO_NULL,
		       MPI_COMM_WORLD, &window);
	for (size_t t = 0; t < sizeof(types) / sizeof(*types); t++)
		for (size_t o = 0; o < sizeof(ops) / sizeof(*ops); o++)
			for (enum call call = 0; call < CALLS; call++)
				if (types[t].kind & ops[o].kinds &&
				    (ops[o].handle != MPI_NO_OP ||
				     call >= GET_ACCUMULATE))
					check(call, &types[t], &ops[o]);
	MPI_Win_free(&window);
	free(exposed);
	return job_finish();
}
