/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rollback recovery with the journal: see fi_smr_journal(3). A sender sends
 * numbered messages once each. Its receiver is killed again and again, goes
 * back to its last checkpoint, and still gets each message once and in order.
 *
 *	cc -o recovery recovery.c -lfabric
 *	smr run ./recovery "$(mktemp -d)"
 */
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_smr.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGES 10000
#define KILL_EVERY 970
#define CHECKPOINT_EVERY 250
#define MAX_WORDS 4096

#define MUST(call) must(call, #call)

/* The application's state and its position are saved as one. */
struct checkpoint {
	uint64_t received;
	size_t run_count;
	struct fi_smr_run runs[1]; /* one sender, received from in order */
};

struct endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
};

static char receiver_name[64];
static uint64_t words[MAX_WORDS];

static void must(ssize_t result, const char *what)
{
	if (result >= 0)
		return;
	fprintf(stderr, "recovery: %s: %s\n", what, fi_strerror((int) -result));
	exit(EXIT_FAILURE);
}

static void endpoint_open(struct endpoint *self)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_MSG,
				     .wait_obj = FI_WAIT_UNSPEC};
	struct fi_av_attr av_attr = {0};
	struct fi_info *hints = fi_allocinfo();

	MUST(hints ? 0 : -FI_ENOMEM);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("smr");
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &self->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(self->info->fabric_attr, &self->fabric, NULL));
	MUST(fi_domain(self->fabric, self->info, &self->domain, NULL));
	MUST(fi_av_open(self->domain, &av_attr, &self->av, NULL));
	MUST(fi_cq_open(self->domain, &cq_attr, &self->cq, NULL));
	MUST(fi_endpoint(self->domain, self->info, &self->ep, NULL));
	MUST(fi_ep_bind(self->ep, &self->av->fid, 0));
	MUST(fi_ep_bind(self->ep, &self->cq->fid, FI_TRANSMIT | FI_RECV));
}

static void endpoint_close(struct endpoint *self)
{
	MUST(fi_close(&self->ep->fid));
	MUST(fi_close(&self->cq->fid));
	MUST(fi_close(&self->av->fid));
	MUST(fi_close(&self->domain->fid));
	MUST(fi_close(&self->fabric->fid));
	fi_freeinfo(self->info);
}

/* Gives the length in the next completion, or its negative error. */
static ssize_t await(struct endpoint *self)
{
	struct fi_cq_err_entry failure = {0};
	struct fi_cq_msg_entry entry;
	ssize_t got = fi_cq_sread(self->cq, &entry, 1, NULL, 30000);

	if (got != -FI_EAVAIL)
		return got < 0 ? got : (ssize_t) entry.len;
	MUST(fi_cq_readerr(self->cq, &failure, 0));
	return -failure.err;
}

/* Keeps the endpoint going for a moment in which nothing is to complete. */
static void linger(struct endpoint *self)
{
	struct fi_cq_msg_entry entry;

	fi_cq_sread(self->cq, &entry, 1, NULL, 1);
}

static size_t length_of(uint64_t number)
{
	return sizeof(*words) *
	       (1 + number * 37 % (number % 20 ? 9 : MAX_WORDS));
}

static void send_one(struct endpoint *self, fi_addr_t to, uint64_t number)
{
	ssize_t result;

	words[0] = number;
	/* A refused send was not recorded: the receiver is away or replaying.
	 */
	while ((result = fi_send(self->ep, words, length_of(number), NULL, to,
				 NULL)) == -FI_EAGAIN ||
	       result == -FI_EHOSTUNREACH)
		linger(self);
	MUST(result);
	/* One that fails with the receiver's death was: do not send it again.
	 */
	result = await(self);
	MUST(result == -FI_ECONNRESET ? 0 : result);
}

/* The sender must stay, and make progress, while a replay may be needed. */
static int run_sender(const char *directory, pid_t supervisor)
{
	struct endpoint self;
	fi_addr_t to;
	int status;

	setenv("FI_SMR_JOURNAL_DIR", directory, 1);
	endpoint_open(&self);
	MUST(fi_enable(self.ep));
	MUST(fi_av_insert(self.av, receiver_name, 1, &to, 0, NULL));
	for (uint64_t number = 0; number < MESSAGES; number++)
		send_one(&self, to, number);
	while (!waitpid(supervisor, &status, WNOHANG))
		linger(&self);
	linger(&self);
	endpoint_close(&self);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Without a file, this is the first start, and the position is empty. */
static struct checkpoint checkpoint_load(void)
{
	struct checkpoint state = {0};
	FILE *file = fopen("checkpoint", "re");

	if (file) {
		MUST(fread(&state, sizeof(state), 1, file) ? 0 : -FI_EIO);
		fclose(file);
	}
	return state;
}

/* Trim only once the checkpoint is safe: there is no way back before it. */
static void checkpoint_save(struct checkpoint *state, struct fid_ep *ep,
			    const struct fi_smr_journal_ops *journal)
{
	FILE *file = fopen("checkpoint.new", "we");

	state->run_count = 1;
	MUST(journal->position(ep, state->runs, &state->run_count));
	if (!file || !fwrite(state, sizeof(*state), 1, file) || fclose(file) ||
	    rename("checkpoint.new", "checkpoint"))
		must(-FI_EIO, "saving a checkpoint");
	MUST(journal->trim(ep, state->runs, state->run_count));
}

static int run_receiver(uint64_t doom)
{
	struct checkpoint state = checkpoint_load();
	struct fi_smr_journal_ops *journal;
	struct endpoint self;

	printf("the receiver resumes at message %" PRIu64 "\n", state.received);
	endpoint_open(&self);
	MUST(fi_setname(&self.ep->fid, receiver_name, sizeof(receiver_name)));
	MUST(fi_open_ops(&self.ep->fid, FI_SMR_JOURNAL_OPS, 0,
			 (void **) &journal, NULL));
	MUST(journal->restore(self.ep, state.runs, state.run_count));
	MUST(fi_enable(self.ep));
	while (state.received < MESSAGES) {
		ssize_t len;

		MUST(fi_recv(self.ep, words, sizeof(words), NULL,
			     FI_ADDR_UNSPEC, NULL));
		MUST(len = await(&self));
		if (words[0] != state.received ||
		    (size_t) len != length_of(state.received))
			must(-FI_EIO, "a message is out of turn");
		if (++state.received == doom)
			raise(SIGKILL);
		if (state.received % CHECKPOINT_EVERY == 0)
			checkpoint_save(&state, self.ep, journal);
	}
	endpoint_close(&self);
	printf("%d messages, each exactly once and in order\n", MESSAGES);
	return EXIT_SUCCESS;
}

/* A child that does not outlive its parent. */
static pid_t spawn(void)
{
	pid_t child = fork();

	MUST(child < 0 ? -FI_EAGAIN : 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

static int run_supervisor(void)
{
	for (uint64_t doom = KILL_EVERY;; doom += KILL_EVERY) {
		pid_t receiver = spawn();
		int status;

		if (!receiver)
			return run_receiver(doom);
		waitpid(receiver, &status, 0);
		if (!status)
			return EXIT_SUCCESS;
		if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) {
			kill(getppid(), SIGTERM);
			return EXIT_FAILURE;
		}
		printf("the receiver was killed at message %" PRIu64 "\n",
		       doom);
	}
}

int main(int argc, char **argv)
{
	char directory[4096];
	pid_t supervisor;

	if (argc != 2 || chdir(argv[1]) ||
	    !getcwd(directory, sizeof(directory)) ||
	    !access("checkpoint", F_OK)) {
		fprintf(stderr, "usage: recovery EMPTY_DIRECTORY\n");
		return EXIT_FAILURE;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	snprintf(receiver_name, sizeof(receiver_name), "fi_smr://receiver-%d",
		 getpid());
	supervisor = spawn();
	return supervisor ? run_sender(directory, supervisor) :
			    run_supervisor();
}
