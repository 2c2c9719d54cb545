/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "launcher.h"
#include "path.h"
#include "plugin.h"
#include "util/compiler.h"

/* As a shell reports them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * Every MPI's variables are set, since the launcher may hide behind a script.
 * A NULL value stands for the provider's name.
 */
static const struct setting {
	const char *name;
	const char *value;
	bool decides; /* another value takes the messages away from smr */
} mpi_settings[] = {
	{"OMPI_MCA_pml", "cm", true},
	{"OMPI_MCA_mtl", "ofi", true},
	{"OMPI_MCA_mtl_ofi_provider_include", NULL, true},
	/* One-sided calls. Only osc/sm can serve MPI_Win_allocate_shared. */
	{"OMPI_MCA_osc", "sm,rdma", false},
	{"OMPI_MCA_btl", "ofi,self", false},
	{"OMPI_MCA_osc_rdma_btls", "ofi", false},
	/* These collectives bring a transport of their own. */
	{"OMPI_MCA_coll", "^sm,xhc,ucc,hcoll", false},
	{"MPIR_CVAR_CH4_NETMOD", "ofi", true},
	{"MPIR_CVAR_NOLOCAL", "1", true},
	{"I_MPI_FABRICS", "ofi", true},
	{"I_MPI_OFI_PROVIDER", NULL, true},
};

static const char *const variable_prefixes[] = {
	[LAUNCHER_OPEN_MPI] = "OMPI_",
	[LAUNCHER_MPICH] = "MPIR_",
	[LAUNCHER_INTEL_MPI] = "I_MPI_",
};

static void set_unless_set(const char *name, const char *value)
{
	if (setenv(name, value, 0))
		exit(cli_error("cannot set %s: %s", name, strerror(errno)));
}

static bool list_has(const char *list, const char *item)
{
	size_t length = strlen(item);

	for (; list; list = strchr(list, ',')) {
		list += *list == ',';
		if (strcspn(list, ",") == length &&
		    !strncasecmp(list, item, length))
			return true;
	}
	return false;
}

static void warn_kept(const char *name)
{
	cli_warn("keeping your %s=%s, so the job may not use smr", name,
		 getenv(name));
}

/* Returns the name to give the MPIs: smr, or the user's own choice. */
static const char *provider_select(void)
{
	const char *chosen = getenv("FI_PROVIDER");

	if (chosen && !*chosen)
		unsetenv("FI_PROVIDER");
	set_unless_set("FI_PROVIDER", PLUGIN_PROVIDER);
	chosen = getenv("FI_PROVIDER");
	if (*chosen != '^' && list_has(chosen, PLUGIN_PROVIDER))
		return PLUGIN_PROVIDER;
	warn_kept("FI_PROVIDER");
	return *chosen == '^' ? PLUGIN_PROVIDER : chosen;
}

static bool asks_for_ob1(char **command)
{
	const char *pml = getenv("OMPI_MCA_pml");

	for (; command[0] && command[1]; command++) {
		if (!strcmp(command[0], "pml"))
			pml = command[1];
	}
	return pml && !strcmp(pml, "ob1");
}

/* Warns of the user's choices among the variables that start with prefix. */
static void mpi_configure(char **command, const char *provider,
			  const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(mpi_settings); i++) {
		const struct setting *setting = &mpi_settings[i];
		const char *value = setting->value ? setting->value : provider;

		set_unless_set(setting->name, value);
		if (setting->decides && prefix &&
		    !strncmp(setting->name, prefix, strlen(prefix)) &&
		    !list_has(getenv(setting->name), value))
			warn_kept(setting->name);
	}
	/* That PML sends over the BTL, which by default does only RMA. */
	if (asks_for_ob1(command))
		set_unless_set("OMPI_MCA_btl_ofi_mode", "2");
}

static void environment_prepare(char **command)
{
	const char *provider = provider_select();
	struct launcher launcher;
	char libdir[PATH_MAX];

	if (!launcher_inspect(command[0], &launcher)) {
		mpi_configure(command, provider, NULL);
		return;
	}
	if (launcher.obstacle) {
		cli_warn("this %s cannot use libfabric, so the job runs "
			 "without smr: %s",
			 launcher.mpi_name, launcher.obstacle);
		return;
	}
	mpi_configure(command, provider, variable_prefixes[launcher.mpi]);
	if (launcher.mpi == LAUNCHER_INTEL_MPI)
		set_unless_set("I_MPI_ROOT", launcher.prefix);
	/* The MPI may bring a libfabric of its own. */
	if (path_format(libdir, "%s/lib", launcher.prefix))
		plugin_keep_providers_of(libdir);
}

static int run_main(int argc, char **argv)
{
	char **command;
	int error;

	cli_next_option(argc, argv, NULL, true);
	if (optind == argc)
		cli_usage_error("the command to run is missing");
	command = argv + optind;
	if (!plugin_directory())
		cli_warn("found no " PLUGIN_FILE " that belongs to this "
			 "command; if libfabric finds none either, install "
			 "smr or add its directory to FI_PROVIDER_PATH");
	environment_prepare(command);

	/* Becoming the command leaves signals and the exit status to it. */
	execvp(command[0], command);
	error = errno;
	cli_error("cannot run '%s': %s", command[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const struct command run_command = {
	.name = "run",
	.summary = "run a libfabric program or an MPI job over smr",
	.help = "Usage: smr run [--] COMMAND [ARGUMENT...]\n"
		"\n"
		"Runs COMMAND with the variables that make libfabric, Open "
		"MPI,\n"
		"MPICH and Intel MPI use smr. Variables that you have set stay "
		"as\n"
		"they are, and so do the arguments, signals and exit status.\n"
		"\n"
		"Examples:\n"
		"  smr run mpirun -n 4 ./app\n"
		"  smr run fi_info\n"
		"  smr run env               show what it sets\n",
	.main = run_main,
};
