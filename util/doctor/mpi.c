/* SPDX-License-Identifier: BSD-2-Clause */
/* The MPIs on PATH, and a real job under the launcher that --mpi names. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "doctor/finding.h"
#include "path.h"
#include "run/hosts.h"
#include "run/job.h"
#include "run/report.h"
#include "util/compiler.h"

#define MPIS_MAX 16
#define JOB_TIMEOUT "60"
#define LONGEST (1 << 20)
#define PASSED "smr doctor: the data is intact"

/* MPICH's handles are these numbers, and Open MPI's are addresses. */
#define MPICH_COMM_WORLD 0x44000000
#define MPICH_BYTE 0x4c00010d

/* An MPI has several launchers, and PATH may lead to each twice. */
static void report_mpi_once(const char *file, struct mpi *known, size_t *count)
{
	struct mpi *found = &known[*count];

	if (*count == MPIS_MAX || !mpi_of_launcher(file, found))
		return;
	for (size_t i = 0; i < *count; i++) {
		if (known[i].family == found->family &&
		    !strcmp(known[i].prefix, found->prefix))
			return;
	}
	++*count;
	if (found->obstacle)
		finding_report(VERDICT_WARN, NULL,
			       "%s (%s) cannot use libfabric: %s", found->name,
			       file, found->obstacle);
	else
		finding_report(VERDICT_OK, NULL, "%s (%s) can use libfabric",
			       found->name, file);
}

void check_mpis(void)
{
	static const char *const names[] = {"mpiexec", "mpiexec.openmpi",
					    "mpiexec.mpich"};
	static struct mpi known[MPIS_MAX];
	char directory[PATH_MAX], file[PATH_MAX];
	const char *list = getenv("PATH");
	size_t count = 0;

	while (path_list_next(&list, directory)) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			if (path_format(file, "%s/%s", directory, names[i]))
				report_mpi_once(file, known, &count);
		}
	}
	if (!count)
		finding_report(VERDICT_OK, NULL,
			       "no Open MPI, MPICH or Intel MPI is on PATH");
}

/* The few calls that a rank needs, in a form that fits both interfaces. */
struct mpi_calls {
	int (*init)(int *argc, char ***argv);
	int (*comm_rank)(intptr_t comm, int *rank);
	int (*send)(const void *buf, int count, intptr_t type, int to, int tag,
		    intptr_t comm);
	int (*recv)(void *buf, int count, intptr_t type, int from, int tag,
		    intptr_t comm, void *status);
	int (*finalize)(void);
	intptr_t world;
	intptr_t byte;
};

/* Loading the library needs neither the MPI's header nor a compiler. */
static struct mpi_calls load_mpi(const char *library)
{
	void *mpi = dlopen(library, RTLD_NOW | RTLD_GLOBAL);

	if (!mpi || !dlsym(mpi, "MPI_Init"))
		exit(cli_error("%s", dlerror()));
	return (struct mpi_calls){
		dlsym(mpi, "MPI_Init"),
		dlsym(mpi, "MPI_Comm_rank"),
		dlsym(mpi, "MPI_Send"),
		dlsym(mpi, "MPI_Recv"),
		dlsym(mpi, "MPI_Finalize"),
		(intptr_t) dlsym(mpi, "ompi_mpi_comm_world") ?:
							       MPICH_COMM_WORLD,
		(intptr_t) dlsym(mpi, "ompi_mpi_byte") ?: MPICH_BYTE,
	};
}

int doctor_be_rank(const char *library)
{
	static char sent[LONGEST], received[LONGEST];
	struct mpi_calls mpi = load_mpi(library);
	uint64_t status[8];
	int rank;

	mpi.init(NULL, NULL);
	mpi.comm_rank(mpi.world, &rank);
	for (int i = 0; i < LONGEST; i++)
		sent[i] = (char) (i % 251 + 1);
	for (int size = 1; size <= LONGEST; size *= 4) {
		memset(received, 0, size);
		if (!rank)
			mpi.send(sent, size, mpi.byte, 1, 0, mpi.world);
		mpi.recv(received, size, mpi.byte, !rank, 0, mpi.world, status);
		if (memcmp(sent, received, size))
			return cli_error("%d bytes arrived wrong", size);
		if (rank)
			mpi.send(received, size, mpi.byte, 0, 0, mpi.world);
	}
	if (!rank)
		puts(PASSED);
	return mpi.finalize();
}

/* Runs this command's ranks as "smr run" would. Gives the job's output. */
static char *run_job(const wordexp_t *launcher, char *library, int *status)
{
	static char self[PATH_MAX], output[4096];
	char *argv[64] = {"timeout", "-k", "5", JOB_TIMEOUT, self, "run"};
	char *rest[] = {"-n",		"2",	 self, "doctor",
			"--as-rank-of", library, NULL};
	size_t count = MIN(launcher->we_wordc, 48);
	int log = memfd_create("job", 0);
	pid_t child = realpath("/proc/self/exe", self) ? fork() : -1;

	memcpy(argv + 6, launcher->we_wordv, count * sizeof(char *));
	memcpy(argv + 6 + count, rest, sizeof(rest));
	if (!child) {
		dup2(log, STDOUT_FILENO);
		dup2(log, STDERR_FILENO);
		if (freopen("/dev/null", "r", stdin))
			execvp(argv[0], argv);
		_exit(cli_error("cannot run the job: %s", strerror(errno)));
	}
	if (child < 0 || waitpid(child, status, 0) != child)
		*status = -1;
	output[MAX(pread(log, output, sizeof(output) - 1, 0), 0)] = '\0';
	close(log);
	return output;
}

/* One line, without the rules that Open MPI draws around its messages. */
static const char *flatten(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (strspn(in, "-=") > 8)
			in += strspn(in, "-=") - 1;
		else if (*in > ' ' || *in < 0)
			*out++ = *in;
		else if (out != text && out[-1] != ' ')
			*out++ = ' ';
	}
	*out = '\0';
	return text;
}

static void judge_job(const struct mpi *mpi, char *output, int status,
		      const struct job_report *report)
{
	char *passed = strstr(output, PASSED);

	if (passed)
		memset(passed, ' ', strlen(PASSED));
	if (status || !passed)
		finding_report(VERDICT_FAIL,
			       "see whether the launcher works without smr",
			       "a job of two ranks failed under %s, with "
			       "status %d: %s",
			       mpi->name, WEXITSTATUS(status), flatten(output));
	else if (!report->total.messages)
		finding_report(
			VERDICT_WARN, NULL,
			"a job of two ranks ran under %s, but not over smr. %s",
			mpi->name, flatten(output));
	else if (report->remote_messages)
		finding_report(
			VERDICT_OK, NULL,
			"two ranks of %s exchanged 1 B to 1 MiB intact, "
			"in %llu messages over smr and its carrier %s. %s",
			mpi->name, (unsigned long long) report->remote_messages,
			report->carrier, flatten(output));
	else
		finding_report(VERDICT_OK, NULL,
			       "two ranks of %s exchanged 1 B to 1 MiB intact, "
			       "in %llu messages over smr. %s",
			       mpi->name,
			       (unsigned long long) report->total.messages,
			       flatten(output));
}

void check_job(void)
{
	static struct job_report report;
	static struct job job;
	char file[PATH_MAX], *output;
	wordexp_t words;
	int status;

	if (!doctor_launcher)
		return;
	if (wordexp(doctor_launcher, &words, WRDE_NOCMD) || !words.we_wordc ||
	    !path_find_program(words.we_wordv[0], file)) {
		finding_report(VERDICT_FAIL, "give a launcher such as mpirun",
			       "cannot find the program of '%s'",
			       doctor_launcher);
		return;
	}
	job_inspect(words.we_wordv, &job);
	if (*job.mpi.library) {
		job_report_begin(&report, hosts_include_others(&job));
		output = run_job(&words, job.mpi.library, &status);
		job_report_end(&report);
		judge_job(&job.mpi, output, status, &report);
	} else {
		finding_report(VERDICT_FAIL, "put the MPI's mpiexec on PATH",
			       "found no MPI library that belongs to '%s'",
			       doctor_launcher);
	}
	wordfree(&words);
}
