/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/cntr.h"

#include <stdlib.h>

#include "api/compat.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/wait.h"
#include "base/log.h"
#include "core/idle.h"
#include "core/mpich.h"
#include "core/trigger.h"

static struct smr_cntr *cntr_of(struct fid_cntr *fid)
{
	return owner_of(fid, struct smr_cntr, fid);
}

static uint64_t load(_Atomic uint64_t *count)
{
	/* Sequentially consistent, with smr_counter_count() and the signal. */
	return atomic_load_explicit(count, memory_order_seq_cst);
}

static uint64_t total(struct smr_cntr *cntr)
{
	return load(&cntr->counter.value) + load(&cntr->counter.errors);
}

/* Relaxed throughout: a race only moves a pause, or costs an -FI_EAGAIN. */
static bool has_changed(struct smr_cntr *cntr, uint64_t now)
{
	if (now == atomic_load_explicit(&cntr->seen, memory_order_relaxed))
		return false;
	atomic_store_explicit(&cntr->seen, now, memory_order_relaxed);
	return true;
}

static void note_empty_poll(struct smr_cntr *cntr)
{
	unsigned polls = atomic_load_explicit(&cntr->polls_to_pause,
					      memory_order_relaxed);

	atomic_store_explicit(&cntr->polls_to_pause,
			      polls ? polls - 1 : smr_idle_pause(),
			      memory_order_relaxed);
}

static uint64_t poll_count(struct smr_cntr *cntr, _Atomic uint64_t *count)
{
	/* Relaxed, with smr_waiter_add(): set before the endpoint is used. */
	if (unlikely(atomic_load_explicit(&cntr->waiter.serves_mpich,
					  memory_order_relaxed)))
		smr_waiter_visit(&cntr->waiter, smr_mpich_note_flush);
	smr_waiter_progress(&cntr->waiter);
	if (!has_changed(cntr, total(cntr)))
		note_empty_poll(cntr);
	return load(count);
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return poll_count(cntr_of(fid), &cntr_of(fid)->counter.value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return poll_count(cntr_of(fid), &cntr_of(fid)->counter.errors);
}

static int add(struct smr_counter *counter, _Atomic uint64_t *count,
	       uint64_t value)
{
	/* Sequentially consistent, with load() and the signal. */
	atomic_fetch_add_explicit(count, value, memory_order_seq_cst);
	smr_signal_raise(&counter->signal);
	return 0;
}

static int set(struct smr_counter *counter, _Atomic uint64_t *count,
	       uint64_t value)
{
	/* Sequentially consistent, with load() and the signal. */
	atomic_store_explicit(count, value, memory_order_seq_cst);
	smr_signal_raise(&counter->signal);
	return 0;
}

static int fire_triggers(struct smr_cntr *cntr)
{
	if (smr_counter_reached(&cntr->counter))
		smr_waiter_progress(&cntr->waiter);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	add(&cntr_of(fid)->counter, &cntr_of(fid)->counter.value, value);
	return fire_triggers(cntr_of(fid));
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return add(&cntr_of(fid)->counter, &cntr_of(fid)->counter.errors,
		   value);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	set(&cntr_of(fid)->counter, &cntr_of(fid)->counter.value, value);
	return fire_triggers(cntr_of(fid));
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return set(&cntr_of(fid)->counter, &cntr_of(fid)->counter.errors,
		   value);
}

struct goal {
	struct smr_counter *counter;
	uint64_t threshold;
	uint64_t errors; /* when the wait began */
};

static bool is_reached(void *arg)
{
	const struct goal *goal = arg;

	return load(&goal->counter->value) >= goal->threshold ||
	       load(&goal->counter->errors) != goal->errors;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct smr_cntr *cntr = cntr_of(fid);
	struct smr_counter *counter = &cntr->counter;
	struct goal goal = {counter, threshold, load(&counter->errors)};
	int err = 0;

	if (!timeout) {
		/* Leaves cntr->seen alone: the application has read nothing. */
		smr_waiter_progress(&cntr->waiter);
		err = is_reached(&goal) ? 0 : -FI_ETIMEDOUT;
		if (err)
			note_empty_poll(cntr);
	} else if (!is_reached(&goal)) {
		err = smr_waiter_wait(&cntr->waiter,
				      (struct smr_condition){is_reached, &goal},
				      smr_deadline(timeout));
	}
	if (err || load(&counter->value) >= threshold)
		return err;
	return load(&counter->errors) != goal.errors ? -FI_EAVAIL : 0;
}

static bool has_pending(void *arg)
{
	return has_changed(arg, total(arg));
}

int smr_cntr_trywait(struct smr_cntr *cntr)
{
	int err = smr_wait_check(cntr->wait_obj);

	return err ? err :
		     smr_waiter_arm(&cntr->waiter,
				    (struct smr_condition){has_pending, cntr});
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
	struct smr_cntr *cntr = owner_of(fid, struct smr_cntr, fid.fid);

	return smr_wait_control(&cntr->waiter, cntr->wait_obj, command, arg);
}

static void destroy(struct smr_cntr *cntr)
{
	smr_waiter_destroy(&cntr->waiter);
	free(cntr);
}

static int cntr_close(struct fid *fid)
{
	struct smr_cntr *cntr = owner_of(fid, struct smr_cntr, fid.fid);
	int err;

	if (!smr_member_is_inherited(&cntr->member) &&
	    smr_counter_has_triggers(&cntr->counter)) {
		SMR_WARN(CNTR, "operations still wait for the counter: cancel "
			       "them, or close their endpoints first\n");
		return -FI_EBUSY;
	}
	err = smr_member_leave(&cntr->member, "counter");
	if (!err && !smr_member_is_inherited(&cntr->member))
		destroy(cntr);
	return err;
}

static struct fi_ops cntr_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cntr_close,
	.bind = smr_no_bind,
	.control = cntr_control,
	.ops_open = smr_no_ops_open,
};

static SMR_WITH_SPARE(fi_ops_cntr) cntr_ops = {
	.ops.size = sizeof(struct fi_ops_cntr),
	.ops.read = cntr_read,
	.ops.readerr = cntr_readerr,
	.ops.add = cntr_add,
	.ops.set = cntr_set,
	.ops.wait = cntr_wait,
	.ops.adderr = cntr_adderr,
	.ops.seterr = cntr_seterr,
	.spare = smr_no_spare,
};

static int check_attr(const struct fi_cntr_attr *attr)
{
	if (attr->events != FI_CNTR_EVENTS_COMP) {
		SMR_WARN(CNTR, "a counter counts only FI_CNTR_EVENTS_COMP\n");
		return -FI_ENOSYS;
	}
	if (attr->flags) {
		SMR_WARN(CNTR, "a counter takes no flags\n");
		return -FI_EBADFLAGS;
	}
	return 0;
}

int smr_cntr_open(struct fid_domain *domain_fid, struct fi_cntr_attr *attr,
		  struct fid_cntr **out, void *context)
{
	struct smr_domain *domain =
		owner_of(domain_fid, struct smr_domain, fid);
	int err = attr ? check_attr(attr) : 0;
	struct smr_cntr *cntr;

	if (err)
		return err;
	cntr = smr_calloc_lines(sizeof(*cntr));
	if (!cntr)
		return smr_out_of_memory("a counter");
	cntr->wait_obj = attr ? attr->wait_obj : FI_WAIT_NONE;
	smr_counter_init(&cntr->counter);
	smr_waiter_init(&cntr->waiter, &cntr->counter.signal,
			domain->model.locking);
	err = smr_wait_open(&cntr->waiter, cntr->wait_obj);
	if (!err)
		err = smr_member_join(&cntr->member, domain);
	if (err) {
		destroy(cntr);
		return err;
	}
	smr_fid_init(&cntr->fid.fid, FI_CLASS_CNTR, &cntr_fid_ops, context);
	cntr->fid.ops = &cntr_ops.ops;
	*out = &cntr->fid;
	return 0;
}
