/* SPDX-License-Identifier: BSD-2-Clause */
#include "journal/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/fd.h"
#include "journal/checksum.h"
#include "util/cancel.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* The window grows with the file up to this, which a core's cache holds. */
#define WINDOW_SIZE ((uint64_t) 256 * 1024)

/* A payload is summed a piece at a time, while that piece is in the cache. */
#define PIECE_SIZE ((size_t) 16 * 1024)

/* About a microsecond. */
#define CLOCK_REUSE_CYCLES 2500

#define ZEROS_SIZE ((size_t) 64 * 1024)

static uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t) now.tv_sec * SMR_SEC + (uint64_t) now.tv_nsec;
}

/* Reading the clock drains the pipeline, so a burst shares one reading. */
static uint64_t time_of_record(struct smr_writer *writer)
{
#if defined(__x86_64__)
	uint64_t cycles = __builtin_ia32_rdtsc();

	if (cycles - writer->time_read_at < CLOCK_REUSE_CYCLES)
		return writer->time;
	writer->time_read_at = cycles;
#endif
	writer->time = wall_clock();
	return writer->time;
}

/* Gives a positive error, as posix_fallocate() does. */
static int write_zeros(int fd, uint64_t from, uint64_t end)
{
	static uint8_t zeros[ZEROS_SIZE];

	while (from < end) {
		ssize_t done = pwrite(fd, zeros, MIN(end - from, sizeof(zeros)),
				      (off_t) from);

		if (done < 0)
			return errno;
		from += done;
	}
	return 0;
}

/* Beyond RLIMIT_FSIZE, the kernel would raise SIGXFSZ. */
static int check_limits(const struct smr_writer *writer, uint64_t end)
{
	struct rlimit most;

	if (writer->limit && end - writer->freed > writer->limit)
		return -EOVERFLOW;
	if (end > INT64_MAX ||
	    (!getrlimit(RLIMIT_FSIZE, &most) && end > most.rlim_cur))
		return -EFBIG;
	return 0;
}

static int allocate(const struct smr_writer *writer, uint64_t end)
{
	DEFER_CANCEL();
	uint64_t from = writer->window_end;
	int fd = smr_fd_own(writer->scan.fd);
	int err = check_limits(writer, end);

	if (err)
		return err;
	do
		err = writer->on_tmpfs ? write_zeros(fd, from, end) :
					 posix_fallocate(fd, (off_t) from,
							 (off_t) (end - from));
	while (err == EINTR);
	/* A failure may have allocated part of the range: give it back. */
	if (err && ftruncate(fd, (off_t) from))
		return -errno;
	return -err;
}

static void unmap_window(struct smr_writer *writer)
{
	if (writer->window)
		munmap(writer->window, writer->window_end - writer->window_at);
}

/*
 * Populating saves one fault per page. It also gives an error where a store
 * would raise SIGBUS, as on a full file system that copies on write. On tmpfs,
 * a read maps written pages in batches, and makes them writable too.
 */
static int move_window(struct smr_writer *writer, uint64_t end)
{
	uint64_t at = writer->end & ~(uint64_t) (writer->page_size - 1);
	int advice =
		writer->on_tmpfs ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
	int err = allocate(writer, end);
	uint8_t *window;

	if (err)
		return err;
	window = mmap(NULL, end - at, PROT_READ | PROT_WRITE, MAP_SHARED,
		      writer->scan.fd, (off_t) at);
	if (window == MAP_FAILED)
		return -errno;
	if (madvise(window, end - at, advice) && errno != EINVAL) {
		err = errno == EFAULT ? -ENOSPC : -errno;
		munmap(window, end - at);
		return err;
	}
	unmap_window(writer);
	writer->window = window;
	writer->window_at = at;
	writer->window_end = end;
	return 0;
}

/* Near a limit, ever smaller windows use what is left. */
int smr_writer_slide(struct smr_writer *writer, uint64_t size)
{
	uint64_t needed = writer->end + size;
	int err;

	for (uint64_t ahead = MIN(WINDOW_SIZE, writer->end); ahead > size;
	     ahead /= 2)
		if (!move_window(writer, align_up(writer->end + ahead,
						  writer->page_size)))
			return 0;
	err = move_window(writer, align_up(needed, writer->page_size));
	if (err == -EOVERFLOW || err == -EFBIG)
		err = move_window(writer, needed);
	return err;
}

static uint8_t *window_tip(const struct smr_writer *writer)
{
	return writer->window + (writer->end - writer->window_at);
}

/* The one store that makes a record exist comes after all its others. */
static ALWAYS_INLINE void seal(struct smr_writer *writer, const uint64_t *head,
			       size_t head_size, uint64_t size)
{
	_Atomic uint64_t *words = (void *) window_tip(writer);

	/* Relaxed: only to stop wider moves, which stall on fresh words. */
	for (size_t i = 1; i < head_size / sizeof(*head); i++)
		atomic_store_explicit(&words[i], head[i], memory_order_relaxed);
	SMR_FAULT("record-unsealed");
	/* Release, to a reader of the file: the rest of the record. */
	atomic_store_explicit(&words[SMR_WORD_SEAL],
			      smr_checksum_seal(head, head_size),
			      memory_order_release);
	writer->end += size;
}

/* In one write to the empty file, so that a kill leaves all of it or none. */
static int write_header(struct smr_writer *writer,
			const struct smr_writer_attr *attr)
{
	DEFER_CANCEL();
	struct smr_journal_header header = {
		.version = htole32(SMR_JOURNAL_VERSION),
		.flags = htole32(attr->headers_only ? SMR_JOURNAL_HEADERS_ONLY :
						      0),
		.incarnation = htole64(attr->incarnation),
		.created = htole64(wall_clock()),
		.pid = htole32(getpid()),
	};
	int err = check_limits(writer, sizeof(header));
	ssize_t done;

	if (err)
		return err;
	memcpy(header.magic, SMR_JOURNAL_MAGIC, sizeof(header.magic));
	memcpy(header.name, attr->name, sizeof(header.name));
	header.checksum = htole32(smr_checksum(
		0, &header, offsetof(struct smr_journal_header, checksum)));
	done = pwrite(writer->scan.fd, &header, sizeof(header), 0);
	if (done != sizeof(header))
		return done < 0 ? -errno : -ENOSPC;
	writer->end = writer->window_end = sizeof(header);
	return 0;
}

int smr_writer_open(struct smr_writer *writer,
		    const struct smr_writer_attr *attr)
{
	const mode_t mode = S_IRUSR | S_IWUSR;
	int fd = SMR_FD_OPEN(
		open(attr->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
	struct statfs where;
	int err;

	if (fd < 0) {
		/* The file may exist, if smr_fd_adopt() failed. */
		if (fd != -EEXIST)
			unlink(attr->path);
		return fd;
	}
	/* Whatever the umask; a file system without modes may refuse. */
	fchmod(fd, mode);
	memset(writer, 0, offsetof(struct smr_writer, scan.buffer));
	writer->limit = attr->limit;
	writer->page_size = sysconf(_SC_PAGESIZE);
	writer->on_tmpfs = !fstatfs(fd, &where) && where.f_type == TMPFS_MAGIC;
	writer->scan.fd = fd;
	writer->scan.check_fd = smr_fd_own;
	writer->scan.headers_only = attr->headers_only;
	err = write_header(writer, attr);
	if (!err)
		err = smr_writer_reserve(writer, 0);
	if (err) {
		unlink(attr->path);
		smr_fd_close(fd);
	}
	return err;
}

void smr_writer_close(struct smr_writer *writer)
{
	const uint64_t head[SMR_WORDS_COMMON] = {htole64(SMR_JOURNAL_END)};

	seal(writer, head, sizeof(head), sizeof(head));
	unmap_window(writer);
	/* Should this fail, zeros follow the mark, which the format allows. */
	while (ftruncate(smr_fd_own(writer->scan.fd), (off_t) writer->end) &&
	       errno == EINTR)
		;
	smr_fd_close(writer->scan.fd);
	free(writer->destinations);
}

int smr_writer_declare(struct smr_writer *writer,
		       struct smr_destination *destination, const char *name)
{
	uint64_t head[SMR_WORDS_DESTINATION] = {
		htole64(SMR_JOURNAL_DESTINATION)};
	uint32_t number = writer->destination_count;
	int err = smr_writer_reserve(writer, sizeof(head));
	struct smr_destination **grown;

	if (err)
		return err;
	grown = reallocarray(writer->destinations, (size_t) number + 1,
			     sizeof(struct smr_destination *));
	if (!grown)
		return -ENOMEM;
	writer->destinations = grown;
	grown[writer->destination_count++] = destination;
	memcpy(&head[SMR_WORDS_COMMON], name, SMR_JOURNAL_NAME_SIZE);
	seal(writer, head, sizeof(head), sizeof(head));
	*destination = (struct smr_destination){.number = number,
						.kept_at = writer->end};
	return 0;
}

/* Sums the copy, which is right even if the application changes its buffer. */
static uint32_t store_payload(uint8_t *to, const struct iov_list *payload)
{
	uint32_t sum = 0;

	if (likely(payload->count == 1 && payload->len <= COPY_SMALL_MAX)) {
		copy_small(to, payload->iov[0].iov_base, payload->len);
		return smr_checksum(0, to, payload->len);
	}
	for (size_t done = 0; done < payload->len; done += PIECE_SIZE) {
		size_t len = MIN(payload->len - done, PIECE_SIZE);

		iov_gather(to + done, payload, done, len, copy_cached);
		sum = smr_checksum(sum, to + done, len);
	}
	return sum;
}

void smr_writer_append(struct smr_writer *writer, struct smr_destination *to,
		       const struct smr_journal_message *message,
		       const struct iov_list *payload)
{
	size_t stored = writer->scan.headers_only ? 0 : payload->len;
	uint64_t head[SMR_WORDS_MESSAGE], sum = 0;
	uint8_t *at = window_tip(writer);

	head[SMR_WORD_TIME] = htole64(time_of_record(writer));
	head[SMR_WORD_LEN] = htole64(payload->len);
	memcpy(at + sizeof(*head), &head[SMR_WORD_LEN], sizeof(*head));
	/* Store the length first: after a kill, it bounds the torn record. */
	atomic_signal_fence(memory_order_seq_cst);
	if (stored)
		sum = store_payload(at + sizeof(head), payload);
	head[SMR_WORD_SEAL] = htole64(message->kind | message->flags << 8);
	head[SMR_WORD_ROUTE] = htole64(to->number | sum << 32);
	head[SMR_WORD_SEQUENCE] = htole64(to->next++);
	head[SMR_WORD_TAG] = htole64(message->tag);
	head[SMR_WORD_DATA] = htole64(message->data);
	seal(writer, head, sizeof(head), smr_journal_message_size(stored));
}
