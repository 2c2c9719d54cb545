/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/progress_thread.h"

#include "util/cancel.h"

static bool is_stopping(void *arg)
{
	struct smr_driver *driver = arg;

	/* Sequentially consistent, with the signal. */
	return atomic_load_explicit(&driver->stopping, memory_order_seq_cst);
}

static void *run(void *arg)
{
	struct smr_driver *driver = arg;

	pthread_setname_np(pthread_self(), "smr-progress");
	smr_waiter_wait(&driver->waiter,
			(struct smr_condition){is_stopping, driver}, SMR_NEVER);
	return NULL;
}

int smr_driver_start(struct smr_driver *driver, struct smr_waiter *ctxs)
{
	int err;

	*driver = (struct smr_driver){0};
	smr_waiter_init(&driver->waiter, &driver->signal, true);
	err = smr_waiter_adopt(&driver->waiter, ctxs);
	/* With the descriptor open, the thread's wait cannot fail. */
	if (!err)
		err = smr_waiter_fd(&driver->waiter, SMR_SLEEPER_INSIDE);
	if (err >= 0)
		err = smr_thread_start(&driver->thread, run, driver);
	if (err)
		smr_waiter_destroy(&driver->waiter);
	return err;
}

void smr_driver_stop(struct smr_driver *driver)
{
	DEFER_CANCEL();
	/* Sequentially consistent, with the signal. */
	atomic_store_explicit(&driver->stopping, true, memory_order_seq_cst);
	smr_signal_raise(&driver->signal);
	pthread_join(driver->thread, NULL);
	smr_waiter_destroy(&driver->waiter);
}
