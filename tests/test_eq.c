/* SPDX-License-Identifier: BSD-2-Clause */
#include <poll.h>
#include <string.h>

#include "api/eq.h"
#include "plugin.h"

static struct fid_eq *eq;

static void setup(void)
{
	struct fi_eq_attr attr = {
		.size = 1,
		.flags = FI_WRITE,
		.wait_obj = FI_WAIT_FD,
	};

	plugin_setup();
	plugin_open();
	cr_assert_eq(fi_eq_open(plugin.fabric, &attr, &eq, NULL), 0);
}

static void teardown(void)
{
	cr_expect_eq(fi_close(&plugin.domain->fid), 0);
	plugin.domain = NULL;
	cr_expect_eq(fi_close(&eq->fid), 0);
	plugin_teardown();
}

TestSuite(eq, .init = setup, .fini = teardown);

/* Whether the descriptor is readable, with which fi_trywait must agree. */
static bool eq_ready(void)
{
	struct pollfd fd = {.events = POLLIN};
	struct fid *fid = &eq->fid;

	cr_assert_eq(fi_control(fid, FI_GETWAIT, &fd.fd), 0);
	bool ready = poll(&fd, 1, 0) == 1;

	cr_expect_eq(fi_trywait(plugin.fabric, &fid, 1),
		     ready ? -FI_EAGAIN : 0);
	return ready;
}

Test(eq, events_keep_their_order_and_outlast_a_peek)
{
	uint32_t type;
	int value;

	for (int i = 0; i < 10; i++)
		cr_assert_eq(fi_eq_write(eq, i, &i, sizeof(i), 0), sizeof(i));
	cr_expect_eq(fi_eq_read(eq, &type, &value, 1, 0), -FI_ETOOSMALL);
	for (int i = 0; i < 20; i++) {
		cr_expect(eq_ready());
		cr_assert_eq(fi_eq_read(eq, &type, &value, sizeof(value),
					i % 2 ? 0 : FI_PEEK),
			     sizeof(value));
		cr_expect(value == i / 2 && type == (uint32_t) value);
	}
	cr_expect_not(eq_ready());
	cr_expect_eq(fi_eq_read(eq, &type, &value, sizeof(value), 0),
		     -FI_EAGAIN);
}

Test(eq, errors_come_first_with_their_data)
{
	struct fi_eq_err_entry lent = {0}, error = {
						   .err = FI_ECONNREFUSED,
						   .err_data = "why",
						   .err_data_size = 4,
					   };
	char buf[4] = "...";
	struct fi_eq_err_entry copied = {.err_data = buf, .err_data_size = 2};
	uint32_t type;

	cr_assert_eq(fi_eq_write(eq, FI_NOTIFY, "a", 2, 0), 2);
	for (int i = 0; i < 2; i++)
		smr_eq_write_error(owner_of(eq, struct smr_eq, fid),
				   smr_event_reserve(error.err_data_size),
				   &error);
	cr_expect_eq(fi_eq_read(eq, &type, buf, sizeof(buf), 0), -FI_EAVAIL);
	cr_assert_eq(fi_eq_readerr(eq, &lent, 0), sizeof(lent));
	cr_expect_eq(lent.err, FI_ECONNREFUSED);
	cr_expect_str_eq(lent.err_data, "why");
	cr_assert_eq(fi_eq_readerr(eq, &copied, 0), sizeof(copied));
	cr_expect_str_eq(buf, "wh.");
	cr_expect_eq(copied.err_data_size, 2);
	cr_expect_eq(fi_eq_readerr(eq, &lent, 0), -FI_EAGAIN);
	cr_expect(eq_ready());
	cr_expect_str_eq(fi_eq_strerror(eq, FI_EINVAL, NULL, NULL, 0),
			 fi_strerror(FI_EINVAL));
}

static void *write_one(void *unused)
{
	fi_eq_write(eq, FI_NOTIFY, "a", 2, 0);
	return NULL;
}

Test(eq, a_blocking_read_times_out_or_is_woken)
{
	pthread_t writer;
	uint32_t type;
	char buf[2];

	cr_expect_eq(fi_eq_sread(eq, &type, buf, 2, 5, 0), -FI_EAGAIN);
	cr_assert_eq(pthread_create(&writer, NULL, write_one, NULL), 0);
	cr_expect_eq(fi_eq_sread(eq, &type, buf, 2, -1, 0), 2);
	pthread_join(writer, NULL);
}

Test(eq, waiting_needs_a_wait_object)
{
	struct fi_eq_attr attr = {.wait_obj = FI_WAIT_MUTEX_COND};
	struct fid_eq *other;
	uint32_t type;
	int fd;

	cr_expect_eq(fi_eq_open(plugin.fabric, &attr, &other, NULL),
		     -FI_ENOSYS);
	attr.wait_obj = FI_WAIT_NONE;
	cr_assert_eq(fi_eq_open(plugin.fabric, &attr, &other, NULL), 0);
	cr_expect_eq(fi_eq_sread(other, &type, NULL, 0, -1, 0), -FI_EINVAL);
	cr_expect_eq(fi_control(&other->fid, FI_GETWAIT, &fd), -FI_ENODATA);
	cr_expect_eq(fi_close(&other->fid), 0);
}

Test(eq, a_bound_queue_stays_open)
{
	cr_assert_eq(fi_domain_bind(plugin.domain, &eq->fid, 0), 0);
	cr_expect_eq(fi_domain_bind(plugin.domain, &eq->fid, 0), -FI_EINVAL);
	cr_expect_eq(fi_close(&eq->fid), -FI_EBUSY);
}
