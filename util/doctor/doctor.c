/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "doctor/finding.h"
#include "escape.h"
#include "json.h"
#include "util/compiler.h"

#define TEXT_SIZE 1024
#define INDENT 17
#define LINE_WIDTH 79

enum {
	OPT_MPI = 256,
	OPT_NETWORK,
	OPT_AS_RANK_OF,
};

static const struct check {
	const char *name;
	void (*run)(void);
} checks[] = {
	{"libfabric", check_libfabric},
	{"plugin", check_plugin},
	{"settings", check_settings},
	{"transfer", check_transfer},
	{"network", check_network},
	{"cma", check_cma},
	{"huge-pages", check_huge_pages},
	{"limits", check_limits},
	{"topology", check_topology},
	{"mpi", check_mpis},
	{"job", check_job},
};

static const char *const verdict_names[] = {"ok", "warn", "fail"};

const char *doctor_launcher;
bool doctor_tries_network;

static const struct check *running;
static struct json json; /* its stream is NULL without --json */
static enum verdict worst;

/* Breaks at spaces, from the indent on. */
static void print_folded(const char *label, const char *text)
{
	size_t column = INDENT + strlen(label);

	fputs(label, stdout);
	for (const char *word = text; *word;) {
		size_t len = strcspn(word, " ");

		if (word != text && column + 1 + len > LINE_WIDTH) {
			printf("\n%*s", INDENT, "");
			column = INDENT;
		} else if (word != text) {
			putchar(' ');
			column++;
		}
		escape_terminal(stdout, word, len);
		column += len;
		word += len + (word[len] == ' ');
	}
	putchar('\n');
}

void finding_report(enum verdict verdict, const char *remedy,
		    const char *format, ...)
{
	char detail[TEXT_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	worst = MAX(worst, verdict);
	if (json.out) {
		json_object_begin(&json, NULL);
		json_string(&json, "check", running->name);
		json_string(&json, "status", verdict_names[verdict]);
		json_string(&json, "detail", detail);
		json_string(&json, "remedy", remedy);
		json_object_end(&json);
		return;
	}
	printf("%-5s %-10s ", verdict_names[verdict], running->name);
	print_folded("", detail);
	if (remedy) {
		printf("%*s", INDENT, "");
		print_folded("Remedy: ", remedy);
	}
}

const char *finding_read_line(const char *file)
{
	static char line[256];
	FILE *stream = fopen(file, "re");

	if (!stream || !fgets(line, sizeof(line), stream))
		line[0] = '\0';
	if (stream)
		fclose(stream);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

static void options_parse(int argc, char **argv)
{
	static const struct option options[] = {
		{"json", no_argument, NULL, 'j'},
		{"mpi", required_argument, NULL, OPT_MPI},
		{"network", no_argument, NULL, OPT_NETWORK},
		{"as-rank-of", required_argument, NULL, OPT_AS_RANK_OF},
		{0},
	};
	int option;

	while ((option = cli_next_option(argc, argv, options, false)) != -1) {
		if (option == 'j')
			json.out = stdout;
		else if (option == OPT_MPI)
			doctor_launcher = optarg;
		else if (option == OPT_NETWORK)
			doctor_tries_network = true;
		else
			exit(cli_finish(doctor_be_rank(optarg)));
	}
	if (optind < argc)
		cli_usage_error("unexpected argument '%s'", argv[optind]);
}

static int doctor_main(int argc, char **argv)
{
	static const char *const conclusions[] = {
		[VERDICT_OK] = "smr works here.",
		[VERDICT_WARN] = "smr works here, but see the warnings.",
		[VERDICT_FAIL] = "smr cannot work here; see the first failure.",
	};

	options_parse(argc, argv);
	if (json.out) {
		json_object_begin(&json, NULL);
		json_array_begin(&json, "findings");
	}
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		running = &checks[i];
		running->run();
		fflush(stdout);
	}
	if (json.out) {
		json_array_end(&json);
		json_bool(&json, "ready", worst != VERDICT_FAIL);
		json_object_end(&json);
	} else {
		printf("\n%s\n", conclusions[worst]);
	}
	return worst == VERDICT_FAIL ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check that this machine is ready for smr",
	.help = "Usage: smr doctor [--json] [--network] [--mpi LAUNCHER]\n"
		"\n"
		"Tries the plugin with a real transfer, and looks at what\n"
		"could slow it down. Run it where, and as whom, the job runs.\n"
		"The exit status is 1 if smr cannot work.\n"
		"\n"
		"Options:\n"
		"  -j, --json           print one JSON object\n"
		"      --network        also try the way to other hosts\n"
		"      --mpi LAUNCHER   also run a real job of two ranks\n"
		"\n"
		"Examples:\n"
		"  smr doctor\n"
		"  smr doctor --mpi mpirun\n"
		"  smr doctor --mpi 'mpirun -H a,b'\n"
		"  LD_LIBRARY_PATH=/opt/mpich/lib smr doctor   try that "
		"libfabric\n",
	.main = doctor_main,
};
