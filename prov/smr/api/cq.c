/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/cq.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "api/addr.h"
#include "api/compat.h"
#include "api/fastpath.h"
#include "api/nosys.h"
#include "api/object.h"
#include "api/wait.h"
#include "base/log.h"
#include "core/idle.h"

static struct smr_cq *cq_of(struct fid_cq *fid)
{
	return owner_of(fid, struct smr_cq, fid);
}

static ALWAYS_INLINE ssize_t copy_out(struct smr_cqueue *queue, char *buf,
				      size_t count, size_t size,
				      fi_addr_t *sources)
{
	const union smr_completion *ring = queue->ring;
	uint32_t head = queue->head, mask = queue->mask;
	size_t copied = 0;

	count = MIN(count, queue->tail - head);
	for (; copied < count; copied++, head++, buf += size) {
		const union smr_completion *completion = &ring[head & mask];

		if (unlikely(completion->error))
			break;
		memcpy(buf, &completion->entry, size);
		if (sources)
			sources[copied] = completion->source;
	}
	queue->head = head;
	if (likely(copied) || !smr_cqueue_first(queue)->error)
		return (ssize_t) copied;
	return smr_cqueue_take_break(queue) ? -FI_EAGAIN : -FI_EAVAIL;
}

static NOINLINE ssize_t pause_and_fail(struct smr_cq *cq, struct smr_lock *held)
{
	ssize_t err = cq->queue.overrun ? -FI_EAVAIL : -FI_EAGAIN;
	bool wanted = smr_lock_is_wanted(held);
	unsigned polls;

	cq->waiter.polls_to_pause = UINT32_MAX;
	smr_unlock(held);
	if (wanted)
		sched_yield();
	polls = smr_idle_pause();
	held = smr_lock(cq->lock);
	cq->waiter.polls_to_pause = cq->queue.overrun ? 1 : polls;
	smr_unlock(held);
	return err;
}

static ALWAYS_INLINE ssize_t read_entries(struct smr_cq *cq, void *buf,
					  size_t count, size_t size,
					  fi_addr_t *sources,
					  struct smr_lock *lock)
{
	struct smr_lock *held = smr_lock(lock);
	ssize_t got = -FI_EAGAIN;

	for (size_t i = 0; i < cq->waiter.count; i++)
		smr_fast_progress(cq->waiter.ctxs[i]);
	if (!smr_cqueue_empty(&cq->queue))
		got = copy_out(&cq->queue, buf, count, size, sources);
	else if (unlikely(!--cq->waiter.polls_to_pause ||
			  smr_lock_is_wanted(held)))
		return pause_and_fail(cq, held);
	smr_unlock(held);
	return got;
}

/* One pair for each format, so that a read tests neither format nor mode. */
#define DEFINE_READ(format, type)                                              \
	static ssize_t read_##format(struct fid_cq *cq, void *buf,             \
				     size_t count)                             \
	{                                                                      \
		return read_entries(cq_of(cq), buf, count, sizeof(type), NULL, \
				    NULL);                                     \
	}                                                                      \
	static ssize_t read_##format##_locked(struct fid_cq *cq, void *buf,    \
					      size_t count)                    \
	{                                                                      \
		return read_entries(cq_of(cq), buf, count, sizeof(type), NULL, \
				    cq_of(cq)->lock);                          \
	}

DEFINE_READ(context, struct fi_cq_entry)
DEFINE_READ(msg, struct fi_cq_msg_entry)
DEFINE_READ(data, struct fi_cq_data_entry)
DEFINE_READ(tagged, struct fi_cq_tagged_entry)

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count,
			   fi_addr_t *sources)
{
	struct smr_cq *cq = cq_of(fid);

	return read_entries(cq, buf, count, cq->entry_size, sources, cq->lock);
}

/* The entry may be shorter than ours, so its fields are set one by one. */
static void describe_error(struct fi_cq_err_entry *out,
			   const union smr_completion *completion)
{
	out->op_context = completion->entry.op_context;
	out->flags = completion->entry.flags;
	out->len = completion->entry.len;
	out->buf = completion->entry.buf;
	out->data = completion->entry.data;
	out->tag = completion->entry.tag;
	out->olen = completion->overflow;
	out->err = completion->error;
	out->prov_errno = completion->error;
}

static void give_err_data(struct smr_cq *cq, struct fi_cq_err_entry *out,
			  size_t size)
{
	if (out->err_data && out->err_data_size) {
		out->err_data_size = MIN(out->err_data_size, size);
		memcpy(out->err_data, &cq->err_data, out->err_data_size);
	} else {
		out->err_data = size ? &cq->err_data : NULL;
		out->err_data_size = size;
	}
}

/* A sender on another machine can be inserted only by its route. */
static struct smr_addr find_source(struct smr_cq *cq,
				   const struct smr_name *name)
{
	struct smr_addr source = {.name = *name};

	for (size_t i = 0; i < cq->waiter.count; i++) {
		struct smr_map *map = &cq->waiter.ctxs[i]->map;
		const struct smr_peer *peer = smr_map_find(map, name);

		if (peer && peer->route)
			source.route = *peer->route;
	}
	return source;
}

static ssize_t take_error(struct smr_cq *cq, struct fi_cq_err_entry *out)
{
	struct smr_cqueue *queue = &cq->queue;
	size_t size = 0;

	if (smr_cqueue_empty(queue) && queue->overrun) {
		describe_error(out,
			       &(union smr_completion){.error = FI_EOVERRUN});
		queue->overrun = false;
	} else if (!smr_cqueue_empty(queue) &&
		   smr_cqueue_first(queue)->error > 0) {
		describe_error(out, smr_cqueue_first(queue));
		queue->head++;
	} else {
		return -FI_EAGAIN;
	}
	/* Only a receive has a source entry; a send's error is the peer's. */
	if (out->err == FI_EADDRNOTAVAIL && out->flags & FI_RECV) {
		struct smr_addr source = find_source(
			cq, &smr_cqueue_first(queue)->unknown_source);

		size = sizeof(cq->err_data);
		smr_addr_write(cq->member.domain->model.addr_format, &source,
			       &cq->err_data, &size);
		queue->head++;
	}
	give_err_data(cq, out, size);
	return 1;
}

/* A loop of failing FI_PEEKs never sees an empty queue, so it pauses here. */
static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *out,
			  uint64_t flags)
{
	struct smr_cq *cq = cq_of(fid);
	struct smr_lock *held = smr_lock(cq->lock);
	ssize_t got = take_error(cq, out);

	if (got == 1 && out->err == FI_ENOMSG && !--cq->waiter.polls_to_pause)
		pause_and_fail(cq, held);
	else
		smr_unlock(held);
	return got;
}

struct reading {
	struct smr_cq *cq;
	unsigned signals;
};

static unsigned load_signals(_Atomic unsigned *count)
{
	/* Sequentially consistent, with the queue's signal. */
	return atomic_load_explicit(count, memory_order_seq_cst);
}

static bool was_signalled(const struct reading *reading)
{
	return load_signals(&reading->cq->signals) != reading->signals;
}

static bool is_readable(void *arg)
{
	const struct reading *reading = arg;
	struct smr_cq *cq = reading->cq;
	struct smr_lock *held = smr_lock(cq->lock);
	bool readable = !smr_cqueue_empty(&cq->queue) || cq->queue.overrun;

	if (smr_signal_is_armed(&cq->queue.signal))
		smr_cqueue_watch(&cq->queue);
	smr_unlock(held);
	return readable || was_signalled(reading);
}

/* fi_cq_signal ends all current waits or, if there are none, the next one. */
static struct reading begin_reading(struct smr_cq *cq)
{
	return (struct reading){cq, load_signals(&cq->signals_seen)};
}

static bool take_signal(const struct reading *reading)
{
	struct smr_cq *cq = reading->cq;

	if (!was_signalled(reading))
		return false;
	/* Relaxed: the count publishes no data. */
	atomic_store_explicit(&cq->signals_seen, load_signals(&cq->signals),
			      memory_order_relaxed);
	return true;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count,
			    fi_addr_t *sources, const void *cond, int timeout)
{
	struct smr_cq *cq = cq_of(fid);
	struct reading reading = begin_reading(cq);
	struct smr_condition readable = {is_readable, &reading};
	uint64_t deadline = smr_deadline(timeout);
	ssize_t got = smr_wait_check(cq->wait_obj);

	while (!got) {
		got = cq_readfrom(fid, buf, count, sources);
		if (got != -FI_EAGAIN || take_signal(&reading))
			return got;
		got = smr_waiter_wait(&cq->waiter, readable, deadline);
	}
	return got == -FI_ETIMEDOUT ? -FI_EAGAIN : got;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count,
			const void *cond, int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct smr_cq *cq = cq_of(fid);
	int err = smr_wait_check(cq->wait_obj);

	if (err)
		return err;
	/* Sequentially consistent, with the queue's signal. */
	atomic_fetch_add_explicit(&cq->signals, 1, memory_order_seq_cst);
	smr_signal_raise(&cq->queue.signal);
	return 0;
}

int smr_cq_trywait(struct smr_cq *cq)
{
	struct reading reading = begin_reading(cq);
	int err = smr_wait_check(cq->wait_obj);

	if (!err)
		err = smr_waiter_arm(
			&cq->waiter,
			(struct smr_condition){is_readable, &reading});
	if (err == -FI_EAGAIN)
		take_signal(&reading);
	return err;
}

static const char *cq_strerror(struct fid_cq *cq, int prov_errno,
			       const void *err_data, char *buf, size_t len)
{
	return smr_strerror(prov_errno, buf, len);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	struct smr_cq *cq = owner_of(fid, struct smr_cq, fid.fid);

	return smr_wait_control(&cq->waiter, cq->wait_obj, command, arg);
}

static void destroy(struct smr_cq *cq)
{
	smr_waiter_destroy(&cq->waiter);
	smr_lock_destroy(cq->lock);
	smr_cqueue_destroy(&cq->queue);
	free(cq);
}

static int cq_close(struct fid *fid)
{
	struct smr_cq *cq = owner_of(fid, struct smr_cq, fid.fid);
	int err = smr_member_leave(&cq->member, "completion queue");

	if (!err && !smr_member_is_inherited(&cq->member))
		destroy(cq);
	return err;
}

static struct fi_ops cq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.bind = smr_no_bind,
	.control = cq_control,
	.ops_open = smr_no_ops_open,
};

#define CQ_OPS(read_call)                                             \
	{                                                             \
		{sizeof(struct fi_ops_cq), .read = (read_call),       \
		 .readfrom = cq_readfrom,  .readerr = cq_readerr,     \
		 .sread = cq_sread,	   .sreadfrom = cq_sreadfrom, \
		 .signal = cq_signal,	   .strerror = cq_strerror},  \
			smr_no_spare                                  \
	}

#define FORMAT(format, type)                                                  \
	{                                                                     \
		sizeof(type),                                                 \
		{                                                             \
			CQ_OPS(read_##format), CQ_OPS(read_##format##_locked) \
		}                                                             \
	}

static struct {
	size_t entry_size;
	SMR_WITH_SPARE(fi_ops_cq) by_locking[2];
} formats[] = {
	[FI_CQ_FORMAT_CONTEXT] = FORMAT(context, struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = FORMAT(msg, struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = FORMAT(data, struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = FORMAT(tagged, struct fi_cq_tagged_entry),
};

static int check_attr(struct fi_cq_attr *attr)
{
	if (!attr || (unsigned) attr->format >= ARRAY_SIZE(formats) ||
	    (unsigned) attr->wait_cond > FI_CQ_COND_THRESHOLD) {
		SMR_WARN(CQ, "fi_cq_open needs attributes with a known format "
			     "and wait condition\n");
		return -FI_EINVAL;
	}
	if (attr->flags & ~FI_AFFINITY) {
		SMR_WARN(CQ,
			 "a completion queue takes no flag but FI_AFFINITY\n");
		return -FI_EBADFLAGS;
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	return 0;
}

int smr_cq_open(struct fid_domain *domain_fid, struct fi_cq_attr *attr,
		struct fid_cq **out, void *context)
{
	struct smr_domain *domain =
		owner_of(domain_fid, struct smr_domain, fid);
	int err = check_attr(attr);
	struct smr_cq *cq;

	if (err)
		return err;
	cq = smr_calloc_lines(sizeof(*cq));
	if (!cq)
		return smr_out_of_memory("a completion queue");
	err = smr_cqueue_init(&cq->queue);
	smr_waiter_init(&cq->waiter, &cq->queue.signal, domain->model.locking);
	if (!err && domain->model.locking && !(cq->lock = smr_lock_create()))
		err = -FI_ENOMEM;
	if (!err)
		err = smr_wait_open(&cq->waiter, attr->wait_obj);
	if (!err)
		err = smr_member_join(&cq->member, domain);
	if (err) {
		destroy(cq);
		return err;
	}
	smr_fid_init(&cq->fid.fid, FI_CLASS_CQ, &cq_fid_ops, context);
	cq->fid.ops =
		&formats[attr->format].by_locking[domain->model.locking].ops;
	cq->entry_size = formats[attr->format].entry_size;
	cq->wait_obj = attr->wait_obj;
	*out = &cq->fid;
	return 0;
}
