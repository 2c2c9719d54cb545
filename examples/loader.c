/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A data loader: workers hand 64 MiB batches to a consumer with no copy.
 *
 *	loader [WORKERS [BATCHES]]
 *
 * Only a handle travels, here over a socket. A buffer lives while any process
 * holds it, so a worker keeps its batch until the consumer says that it has
 * imported it. Any of them may be killed: the others go on, or end cleanly.
 */
#include <errno.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_smr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define BATCH_SIZE ((size_t) 64 << 20)
#define WORKERS_MAX 64

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fi_smr_heap_ops *heap;

static void check(const char *call, int ret)
{
	if (!ret)
		return;
	fprintf(stderr, "loader: %s: %s; FI_LOG_LEVEL=warn says more\n", call,
		fi_strerror(-ret));
	exit(1);
}

static void open_heap(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	check("fi_allocinfo", hints ? 0 : -FI_ENOMEM);
	hints->fabric_attr->prov_name = strdup("smr");
	check("fi_getinfo",
	      fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	check("fi_fabric", fi_fabric(info->fabric_attr, &fabric, NULL));
	check("fi_domain", fi_domain(fabric, info, &domain, NULL));
	check("fi_open_ops", fi_open_ops(&domain->fid, FI_SMR_HEAP_OPS, 0,
					 (void **) &heap, NULL));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

/* Ends early if the consumer has gone. */
static void produce(int consumer, long batches)
{
	ssize_t heard = 1;

	for (long number = 0; number < batches && heard == 1; number++) {
		struct fi_smr_handle handle;
		void *batch;
		char ack;

		check("alloc", heap->alloc(domain, BATCH_SIZE, 0, FI_SMR_SHARED,
					   &batch));
		memset(batch, (int) (number % 255 + 1), BATCH_SIZE);
		check("export", heap->export_handle(domain, batch, &handle));
		send(consumer, &handle, sizeof(handle), MSG_NOSIGNAL);
		heard = recv(consumer, &ack, 1, 0);
		check("free", heap->free(domain, batch));
	}
}

/* Gives how many batches came: 1, or 0 if the worker has finished or died. */
static int consume(int worker)
{
	struct fi_smr_handle handle;
	const char *bytes;
	void *batch;
	size_t len;
	int ret;

	if (recv(worker, &handle, sizeof(handle), 0) != sizeof(handle))
		return 0;
	ret = heap->import_handle(domain, &handle, FI_SMR_READ_ONLY, &batch,
				  &len);
	if (ret == -FI_ENOENT)
		return 0;
	check("import", ret);
	send(worker, "", 1, MSG_NOSIGNAL);
	bytes = batch;
	if (len != BATCH_SIZE || !*bytes ||
	    memcmp(bytes, bytes + 1, len - 1) != 0)
		check("checking a batch", -FI_EIO);
	check("free", heap->free(domain, batch));
	return 1;
}

static void start_worker(struct pollfd *workers, int index, long batches)
{
	int ends[2];
	pid_t pid;

	check("socketpair",
	      socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? -errno : 0);
	workers[index] = (struct pollfd){.fd = ends[0], .events = POLLIN};
	pid = fork();
	check("fork", pid < 0 ? -errno : 0);
	if (pid) {
		close(ends[1]);
		return;
	}
	for (int i = 0; i <= index; i++)
		close(workers[i].fd);
	produce(ends[1], batches);
	_exit(0);
}

static long consume_all(struct pollfd *workers, int count)
{
	long total = 0;

	for (int left = count; left;) {
		check("poll", poll(workers, count, -1) < 0 ? -errno : 0);
		for (int i = 0; i < count; i++) {
			if (!workers[i].revents)
				continue;
			if (consume(workers[i].fd)) {
				total++;
				continue;
			}
			close(workers[i].fd);
			workers[i].fd = -1;
			left--;
		}
	}
	return total;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 2;
	long batches = argc > 2 ? strtol(argv[2], NULL, 10) : 4, total;
	struct pollfd workers[WORKERS_MAX];
	struct fi_smr_heap_stats stats;

	if (argc > 3 || count < 1 || count > WORKERS_MAX || batches < 1) {
		fprintf(stderr, "usage: loader [WORKERS (1 to %d) [BATCHES]]\n",
			WORKERS_MAX);
		return 2;
	}
	open_heap();
	for (int i = 0; i < count; i++)
		start_worker(workers, i, batches);
	total = consume_all(workers, (int) count);
	while (wait(NULL) > 0)
		;
	check("stats", heap->stats(domain, &stats));
	printf("%ld batches of 64 MiB taken, %zu bytes still held\n", total,
	       stats.segment_bytes);
	check("fi_close", fi_close(&domain->fid));
	check("fi_close", fi_close(&fabric->fid));
	return 0;
}
