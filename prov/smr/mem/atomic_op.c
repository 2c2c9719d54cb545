/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A datatype supplies a comparison, a sum and a product. Every operation is
 * built from those, or works on bits, so none is written per datatype.
 */
#include "mem/atomic_op.h"

#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <stdint.h>

#include "mem/copy.h"
#include "util/fork_mutex.h"

/* Each family allows all the operations of those before it. */
enum family {
	COMPLEX = 1,
	REAL,
	INTEGER
};

#define DATATYPES(X)                                       \
	X(FI_INT8, i8, int8_t, INTEGER)                    \
	X(FI_UINT8, u8, uint8_t, INTEGER)                  \
	X(FI_INT16, i16, int16_t, INTEGER)                 \
	X(FI_UINT16, u16, uint16_t, INTEGER)               \
	X(FI_INT32, i32, int32_t, INTEGER)                 \
	X(FI_UINT32, u32, uint32_t, INTEGER)               \
	X(FI_INT64, i64, int64_t, INTEGER)                 \
	X(FI_UINT64, u64, uint64_t, INTEGER)               \
	X(FI_INT128, i128, __int128_t, INTEGER)            \
	X(FI_UINT128, u128, __uint128_t, INTEGER)          \
	X(FI_FLOAT, f, float, REAL)                        \
	X(FI_DOUBLE, d, double, REAL)                      \
	X(FI_LONG_DOUBLE, ld, long double, REAL)           \
	X(FI_FLOAT_COMPLEX, fc, float _Complex, COMPLEX)   \
	X(FI_DOUBLE_COMPLEX, dc, double _Complex, COMPLEX) \
	X(FI_LONG_DOUBLE_COMPLEX, ldc, long double _Complex, COMPLEX)

#define DECLARE_MEMBER(id, member, type, family) type member;

union value {
	unsigned char bytes[sizeof(long double _Complex)];
	DATATYPES(DECLARE_MEMBER)
};

/* NaNs, and complex numbers that differ, are unordered. */
enum relation {
	LESS = 1,
	EQUAL = 2,
	GREATER = 4,
	UNORDERED = 8
};

#define UNEQUAL (LESS | GREATER | UNORDERED)

#define LESS_INTEGER(a, b) ((a) < (b))
#define LESS_REAL(a, b) __builtin_isless(a, b)
#define LESS_COMPLEX(a, b) false

/* Integers wrap around, which C promises only of wide unsigned ones. */
#define WIDEN_INTEGER(a) ((__uint128_t) (a))
#define WIDEN_REAL(a) (a)
#define WIDEN_COMPLEX(a) (a)

#define DEFINE_ARITHMETIC(id, m, type, family)                               \
	static enum relation m##_relate(const union value *a,                \
					const union value *b)                \
	{                                                                    \
		if (a->m == b->m)                                            \
			return EQUAL;                                        \
		if (LESS_##family(a->m, b->m))                               \
			return LESS;                                         \
		return LESS_##family(b->m, a->m) ? GREATER : UNORDERED;      \
	}                                                                    \
	static void m##_add(union value *a, const union value *b)            \
	{                                                                    \
		a->m = (type) (WIDEN_##family(a->m) + WIDEN_##family(b->m)); \
	}                                                                    \
	static void m##_multiply(union value *a, const union value *b)       \
	{                                                                    \
		a->m = (type) (WIDEN_##family(a->m) * WIDEN_##family(b->m)); \
	}

DATATYPES(DEFINE_ARITHMETIC)

struct datatype {
	size_t width;
	enum family family;
	enum relation (*relate)(const union value *a, const union value *b);
	void (*add)(union value *a, const union value *b);
	void (*multiply)(union value *a, const union value *b);
	union value one;
};

#define DESCRIBE(id, m, type, family)                   \
	[id] = {sizeof(type), family,	    m##_relate, \
		m##_add,      m##_multiply, {.m = 1}},

static const struct datatype datatypes[] = {DATATYPES(DESCRIBE)};
static const union value zero;

#define UPDATING (1u << SMR_ATOMIC_WRITE | 1u << SMR_ATOMIC_FETCH)
#define READING (1u << SMR_ATOMIC_FETCH)
#define COMPARING (1u << SMR_ATOMIC_COMPARE)

static const struct operation {
	unsigned kinds;
	enum family needs;
	/*
	 * The operand replaces the target if it, or the compare value where
	 * there is one, stands in one of these relations to the target.
	 */
	unsigned replace_if;
} operations[] = {
	[FI_MIN] = {UPDATING, REAL, LESS},
	[FI_MAX] = {UPDATING, REAL, GREATER},
	[FI_SUM] = {UPDATING, COMPLEX, 0},
	[FI_PROD] = {UPDATING, COMPLEX, 0},
	[FI_LOR] = {UPDATING, COMPLEX, 0},
	[FI_LAND] = {UPDATING, COMPLEX, 0},
	[FI_LXOR] = {UPDATING, COMPLEX, 0},
	[FI_BOR] = {UPDATING, INTEGER, 0},
	[FI_BAND] = {UPDATING, INTEGER, 0},
	[FI_BXOR] = {UPDATING, INTEGER, 0},
	[FI_ATOMIC_READ] = {READING, COMPLEX, 0},
	[FI_ATOMIC_WRITE] = {UPDATING, COMPLEX, 0},
	[FI_CSWAP] = {COMPARING, COMPLEX, EQUAL},
	[FI_CSWAP_NE] = {COMPARING, COMPLEX, UNEQUAL},
	[FI_CSWAP_LE] = {COMPARING, REAL, LESS | EQUAL},
	[FI_CSWAP_LT] = {COMPARING, REAL, LESS},
	[FI_CSWAP_GE] = {COMPARING, REAL, GREATER | EQUAL},
	[FI_CSWAP_GT] = {COMPARING, REAL, GREATER},
	[FI_MSWAP] = {COMPARING, INTEGER, 0},
};

/* What is done to one element. */
struct update {
	const struct datatype *type;
	unsigned op;
	union value operand;
	union value compare;
};

DEFINE_FORK_MUTEX(targets)

size_t smr_atomic_width(unsigned datatype)
{
	return datatype < ARRAY_SIZE(datatypes) ? datatypes[datatype].width : 0;
}

bool smr_atomic_valid(unsigned datatype, unsigned op, enum smr_atomic_kind kind)
{
	return smr_atomic_width(datatype) && op < ARRAY_SIZE(operations) &&
	       (unsigned) kind <= SMR_ATOMIC_COMPARE &&
	       (operations[op].kinds & 1u << kind) &&
	       datatypes[datatype].family >= operations[op].needs;
}

bool smr_atomic_is_native(unsigned datatype, const void *target)
{
	size_t width = smr_atomic_width(datatype);

	return width && width <= sizeof(__uint128_t) &&
	       !((uintptr_t) target & (width - 1));
}

static void update_logically(const struct update *update, union value *value)
{
	bool a = update->type->relate(value, &zero) != EQUAL;
	bool b = update->type->relate(&update->operand, &zero) != EQUAL;
	bool truth = a != b;

	if (update->op == FI_LOR)
		truth = a || b;
	else if (update->op == FI_LAND)
		truth = a && b;
	*value = truth ? update->type->one : zero;
}

static bool update_replaces(const struct update *update,
			    const union value *value)
{
	const struct operation *op = &operations[update->op];
	const union value *probe =
		op->kinds == COMPARING ? &update->compare : &update->operand;

	return update->op == FI_ATOMIC_WRITE ||
	       (op->replace_if & update->type->relate(probe, value));
}

/* Turns the old value into the new. False if nothing is to be stored. */
static bool update_compute(const struct update *update, union value *value)
{
	const union value *operand = &update->operand;

	switch (update->op) {
	case FI_ATOMIC_READ:
		return false;
	case FI_SUM:
		update->type->add(value, operand);
		return true;
	case FI_PROD:
		update->type->multiply(value, operand);
		return true;
	case FI_LOR:
	case FI_LAND:
	case FI_LXOR:
		update_logically(update, value);
		return true;
	case FI_BOR:
		value->u128 |= operand->u128;
		return true;
	case FI_BAND:
		value->u128 &= operand->u128;
		return true;
	case FI_BXOR:
		value->u128 ^= operand->u128;
		return true;
	case FI_MSWAP:
		value->u128 ^=
			(value->u128 ^ operand->u128) & update->compare.u128;
		return true;
	default:
		if (!update_replaces(update, value))
			return false;
		*value = *operand;
		return true;
	}
}

/*
 * The partners of these atomics are the same ones in other threads and peers.
 * They acquire and release so that applications can build locks from them.
 */
#define DEFINE_NATIVE(m, word)                                                 \
	static void m##_update(const struct update *update,                    \
			       _Atomic word *target, union value *old)         \
	{                                                                      \
		union value next;                                              \
                                                                               \
		if (update->op == FI_SUM && update->type->family == INTEGER) { \
			old->m = atomic_fetch_add_explicit(                    \
				target, update->operand.m,                     \
				memory_order_acq_rel);                         \
			return;                                                \
		}                                                              \
		old->m = atomic_load_explicit(target, memory_order_acquire);   \
		do {                                                           \
			next = *old;                                           \
		} while (update_compute(update, &next) &&                      \
			 !atomic_compare_exchange_weak_explicit(               \
				 target, &old->m, next.m,                      \
				 memory_order_acq_rel, memory_order_acquire)); \
	}

DEFINE_NATIVE(u8, uint8_t)
DEFINE_NATIVE(u16, uint16_t)
DEFINE_NATIVE(u32, uint32_t)
DEFINE_NATIVE(u64, uint64_t)

/*
 * A plain load, since the memory may be read-only. It is atomic on processors
 * with AVX or LSE2; on older ones, a torn value would hardly be read twice.
 * ThreadSanitizer cannot know that, and would report a race with the swap.
 */
__attribute__((no_sanitize("thread"))) static __uint128_t
u128_load(const void *target)
{
	typedef uint64_t __attribute__((vector_size(16), may_alias)) halves;
	union {
		halves vector;
		__uint128_t whole;
	} first, second = {*(const volatile halves *) target};

	do {
		first = second;
		acquire_fence();
		second.vector = *(const volatile halves *) target;
	} while (first.whole != second.whole);
	return first.whole;
}

/*
 * C11's form of this swap is a call to libatomic, which may use a private lock.
 * The older builtin is the instruction itself, with a full fence. Inlined into
 * a caller that may not use it, it would become a call too.
 */
#if defined(__x86_64__)
__attribute__((target("cx16")))
#endif
static NOINLINE void
u128_update(const struct update *update, __uint128_t *target, union value *old)
{
	__uint128_t found = u128_load(target);

	do {
		union value next = {.u128 = found};

		old->u128 = found;
		if (update->op == FI_ATOMIC_READ)
			return;
		update_compute(update, &next);
		found = __sync_val_compare_and_swap(target, found, next.u128);
	} while (found != old->u128);
}

static void update_native(const struct update *update, void *target,
			  union value *old)
{
	if (update->type->width == sizeof(uint64_t))
		u64_update(update, target, old);
	else if (update->type->width == sizeof(uint32_t))
		u32_update(update, target, old);
	else if (update->type->width == sizeof(uint16_t))
		u16_update(update, target, old);
	else if (update->type->width == sizeof(__uint128_t))
		u128_update(update, target, old);
	else
		u8_update(update, target, old);
}

static void update_locked(const struct update *update, void *target,
			  union value *old)
{
	union value next;

	copy_small(old, target, update->type->width);
	next = *old;
	if (update_compute(update, &next))
		copy_small(target, &next, update->type->width);
}

void smr_atomic_apply(const struct smr_atomic_args *args)
{
	struct update update = {.type = &datatypes[args->datatype],
				.op = args->op};
	bool native = smr_atomic_is_native(args->datatype, args->target);
	const char *operand = args->operand, *compare = args->compare;
	char *target = args->target, *result = args->result;
	size_t width = update.type->width;
	union value old = zero;

	if (!native)
		targets_lock();
	for (size_t at = 0; at < args->count * width; at += width) {
		if (update.op != FI_ATOMIC_READ)
			copy_small(&update.operand, operand + at, width);
		if (operations[update.op].kinds == COMPARING)
			copy_small(&update.compare, compare + at, width);
		if (native)
			update_native(&update, target + at, &old);
		else
			update_locked(&update, target + at, &old);
		if (result)
			copy_small(result + at, &old, width);
	}
	if (!native)
		targets_unlock();
}
