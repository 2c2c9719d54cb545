/* SPDX-License-Identifier: BSD-2-Clause */
#include "run/environment.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli.h"
#include "path.h"
#include "plugin.h"
#include "run/forward.h"
#include "run/hosts.h"
#include "run/variable.h"
#include "util/compiler.h"

/* Variables in which the user's own value takes the messages away from smr. */
static const struct choice {
	enum mpi_family family;
	const char *name;
	const char *needed;
} choices[] = {
	{MPI_FAMILY_NONE, "FI_PROVIDER", PLUGIN_PROVIDER},
	{MPI_FAMILY_OPEN_MPI, MCA "pml", "cm"},
	{MPI_FAMILY_OPEN_MPI, MCA "mtl", "ofi"},
	{MPI_FAMILY_OPEN_MPI, MCA "mtl_ofi_provider_include", PLUGIN_PROVIDER},
	{MPI_FAMILY_OPEN_MPI, MCA "opal_common_ofi_provider_include",
	 PLUGIN_PROVIDER},
	{MPI_FAMILY_MPICH, "MPIR_CVAR_CH4_NETMOD", "ofi"},
	{MPI_FAMILY_MPICH, "MPIR_CVAR_NOLOCAL", "1"},
	{MPI_FAMILY_INTEL, "I_MPI_FABRICS", "ofi"},
	{MPI_FAMILY_INTEL, "I_MPI_OFI_PROVIDER", PLUGIN_PROVIDER},
};

/* As in libfabric and Open MPI, a list that starts with ^ excludes. */
static bool list_admits(const char *list, const char *item)
{
	bool excludes = *list == '^';
	size_t length = strlen(item);

	for (list += excludes; list; list = strchr(list, ',')) {
		list += *list == ',';
		if (strcspn(list, ",") == length &&
		    !strncasecmp(list, item, length))
			return !excludes;
	}
	return excludes;
}

/* The user's value for a variable, in the launcher's options or else here. */
static const char *chosen(const struct job *job, const char *name)
{
	bool is_mca = !strncmp(name, MCA, strlen(MCA));
	const char *value = job_value_of(job, name);

	if (!value && is_mca)
		value = job_value_of(job, name + strlen(MCA));
	if (!value)
		value = getenv(name);
	return value && *value ? value : NULL;
}

/* That PML sends over the BTLs, so the ofi BTL must be among them. */
static bool uses_ob1(const struct job *job)
{
	const char *pml = chosen(job, MCA "pml"), *btl = chosen(job, MCA "btl");

	return pml && !strcmp(pml, "ob1") &&
	       (!btl || (*btl != '^' && list_admits(btl, "ofi")));
}

static bool uses_ofi_btl(const struct job *job,
			 const struct run_options *options)
{
	const char *btl = chosen(job, MCA "btl");

	return options->rma || uses_ob1(job) ||
	       (btl && *btl != '^' && list_admits(btl, "ofi"));
}

static bool tolerates_faults(const struct job *job)
{
	const char *mode = job_value_of(job, "--with-ft");
	const char *enabled = chosen(job, MCA "mpi_ft_enable");
	const char *tuning = job_value_of(job, "--tune");

	return (mode && strcmp(mode, "no")) ||
	       (enabled && strchr("1tTyY", *enabled)) ||
	       (tuning && !strcmp(tuning, "ft-mpi"));
}

CLI_PRINTF static const char *reason(const char *format, ...)
{
	static char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return text;
}

static const char *find_other_choice(const struct job *job)
{
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		const struct choice *choice = &choices[i];
		const char *value = chosen(job, choice->name);

		if (choice->family && (choice->family != job->mpi.family ||
				       job->evidence == JOB_GUESSED))
			continue;
		if (value && !list_admits(value, choice->needed) &&
		    !(choice->family == MPI_FAMILY_OPEN_MPI && uses_ob1(job)))
			return reason("keeping your %s=%s, so the job runs "
				      "without smr; unset it to use smr",
				      choice->name, value);
	}
	return NULL;
}

/* Why smr could not take this job beyond one machine, or NULL. */
static const char *find_local_only(const struct job *job)
{
	const char *network = chosen(job, "FI_SMR_NETWORK");

	if (network && !strcasecmp(network, "none"))
		return "keeping your FI_SMR_NETWORK=none, so this job on "
		       "several hosts runs without smr; unset it to use smr";
	if (chosen(job, "FI_SMR_JOURNAL_DIR"))
		return "smr keeps journals only on one machine, so this job on "
		       "several hosts runs without smr; unset "
		       "FI_SMR_JOURNAL_DIR to use smr";
	if (forward_is_overridden(job))
		return "with a launch agent among its options, Open MPI 4 "
		       "takes "
		       "no settings to other hosts, so the job runs without "
		       "smr; name the agent in " MCA "orte_launch_agent";
	return NULL;
}

/* An Open MPI that was only guessed is set up so that it can fall back. */
static const char *find_obstacle(const struct job *job)
{
	const struct mpi *mpi = &job->mpi;
	const char *obstacle;

	if (mpi->obstacle &&
	    (job->evidence != JOB_GUESSED || mpi->family == MPI_FAMILY_MPICH))
		return reason("%s %s cannot use libfabric, so the job runs "
			      "without smr: %s",
			      job->evidence == JOB_GUESSED ? "the PATH's" :
							     "this",
			      mpi->name, mpi->obstacle);
	if (tolerates_faults(job))
		return "Open MPI survives a rank's death only on its own "
		       "transports, so this fault-tolerant job runs without "
		       "smr";
	if (hosts_include_others(job) && (obstacle = find_local_only(job)))
		return obstacle;
	return find_other_choice(job);
}

/* Left in, the ofi BTL would take the windows, and a second to close. */
static void exclude_ofi_btl(void)
{
	const char *old = getenv(MCA "btl");

	if (old && *old == '^' && list_admits(old, "ofi"))
		variable_set(MCA "btl", reason("%s,ofi", old));
	variable_set_unless_set(MCA "btl", "^ofi,openib,uct");
}

static void use_ofi_btl(const struct job *job)
{
	/* Only osc/sm can serve MPI_Win_allocate_shared. */
	variable_set_unless_set(MCA "osc", "sm,rdma");
	variable_set_unless_set(MCA "btl", "ofi,self");
	variable_set_unless_set(MCA "osc_rdma_btls", "ofi");
	/* The BTL's atomics take every integer for unsigned. */
	variable_set_unless_set(MCA "osc_rdma_acc_use_amo", "0");
	if (uses_ob1(job))
		variable_set_unless_set(MCA "btl_ofi_mode", "2");
}

/* A list of providers to include aborts a job that has one to exclude. */
static bool needs_provider_list(const struct job *job)
{
	if (chosen(job, MCA "mtl_ofi_provider_exclude") ||
	    chosen(job, MCA "opal_common_ofi_provider_exclude") ||
	    chosen(job, MCA "opal_common_ofi_provider_include") ||
	    mpi_parameter(&job->mpi, "provider_exclude"))
		return false;
	return strcmp(getenv("FI_PROVIDER"), PLUGIN_PROVIDER) ||
	       mpi_parameter(&job->mpi, "provider_include");
}

/* Naming a component that is missing aborts the job; excluding one does not. */
static void prepare_open_mpi(const struct job *job,
			     const struct run_options *options)
{
	bool is_certain = job->evidence == JOB_CERTAIN;

	variable_set_unless_set(MCA "pml", is_certain ? "cm" : "^ucx,yalla");
	variable_set_unless_set(MCA "mtl",
				is_certain ? "ofi" : "^psm,psm2,portals4");
	if (needs_provider_list(job))
		variable_set_unless_set(MCA "mtl_ofi_provider_include",
					PLUGIN_PROVIDER);
	/* These collectives bring a transport of their own. */
	variable_set_unless_set(MCA "coll", "^sm,xhc,ucc,hcoll");
	if (uses_ofi_btl(job, options))
		use_ofi_btl(job);
	else
		exclude_ofi_btl();
}

static void prepare_mpich(void)
{
	variable_set_unless_set("MPIR_CVAR_CH4_NETMOD", "ofi");
	variable_set_unless_set("MPIR_CVAR_NOLOCAL", "1");
}

/* A ring takes a step for each rank, so it suits only a small job. */
static bool has_few_ranks(const struct job *job)
{
	const char *ranks = job_value_of(job, "-n") ?: job_value_of(job, "-np");

	return ranks && strlen(ranks) == 1 && *ranks <= '8';
}

static void prepare_intel_mpi(const struct job *job)
{
	const struct mpi *mpi = &job->mpi;

	/* Its own choices over libfabric are made for slow links. */
	if (mpi->family == MPI_FAMILY_INTEL && has_few_ranks(job))
		variable_set_unless_set("I_MPI_ADJUST_ALLREDUCE",
					"8:32768-2147483647");
	variable_set_unless_set("I_MPI_FABRICS", "ofi");
	variable_set_unless_set("I_MPI_OFI_PROVIDER", PLUGIN_PROVIDER);
	if (mpi->family == MPI_FAMILY_INTEL)
		variable_set_unless_set("I_MPI_ROOT", mpi->prefix);
}

/* What the MPI loses over libfabric on any number of hosts, or NULL. */
static const char *mpi_losses(const struct job *job,
			      const struct run_options *options)
{
	bool is_old = job->mpi.major < 5;

	if (job->mpi.family == MPI_FAMILY_MPICH)
		return "MPICH now counts no rank as local: "
		       "MPI_COMM_TYPE_SHARED holds one rank, "
		       "MPI_Win_allocate_shared fails on more, and its "
		       "shared-memory collectives are off";
	if (job->mpi.family != MPI_FAMILY_OPEN_MPI)
		return NULL;
	if (uses_ob1(job))
		return reason(
			"with pml ob1, Open MPI takes a second longer to end%s",
			is_old ? ", and MPI_Get_accumulate of strided data is "
				 "wrong" :
				 "");
	return reason("over libfabric, this Open MPI loses the data of an "
		      "MPI_Mrecv into a non-contiguous datatype%s%s",
		      is_old ? ", hangs if MPI_Mrecv takes an MPI_Ssend" :
			       ", and ignores MPIX_Comm_revoke",
		      is_old && uses_ofi_btl(job, options) ?
			      ", gets a strided MPI_Get_accumulate wrong" :
			      "");
}

/* What may be slower between hosts, or NULL. */
static const char *network_losses(const struct job *job)
{
	if (!job->mpi.family || chosen(job, "FI_SMR_NETWORK") ||
	    !hosts_include_others(job))
		return NULL;
	if (job->mpi.family == MPI_FAMILY_INTEL)
		return "between hosts, smr uses EFA or TCP under Intel MPI, "
		       "and "
		       "not InfiniBand or Omni-Path";
	return "between hosts, smr uses libfabric's cxi, efa, verbs or TCP in "
	       "place of the MPI's own choice";
}

static void tell_losses(const struct job *job,
			const struct run_options *options)
{
	const char *own = mpi_losses(job, options), *far = network_losses(job);

	if (own && far)
		cli_warn("%s; %s", own, far);
	else if (own || far)
		cli_warn("%s", own ? own : far);
}

static void warn_of_misspellings(void)
{
	struct smr_setting_name meant;

	for (char **entry = environ; *entry; entry++)
		if (smr_setting_is_misspelt(*entry, &meant))
			cli_warn("%.*s is no setting, and has no effect; %s%s",
				 (int) strcspn(*entry, "="), *entry,
				 *meant.text ? "perhaps you mean " :
					       "see man fi_smr",
				 meant.text);
}

static const char *provider_list(const struct job *job)
{
	/* Intel's libfabric rejects the longer list. */
	if (job->mpi.family == MPI_FAMILY_INTEL)
		return PLUGIN_PROVIDER;
	return plugin_provider_list(chosen(job, "FI_SMR_NETWORK"));
}

static void select_provider(const struct job *job)
{
	const struct mpi *mpi = &job->mpi;
	const char *provider = getenv("FI_PROVIDER");

	if (!plugin_directory())
		cli_warn("found no " PLUGIN_FILE " that belongs to this "
			 "command; if libfabric finds none either, install "
			 "smr or add its directory to FI_PROVIDER_PATH");
	plugin_expose(mpi->family ? mpi->prefix : NULL,
		      mpi->family == MPI_FAMILY_INTEL);
	/* smr answers only if it is named, so not being excluded is too little.
	 */
	if (!provider || !*provider || *provider == '^' ||
	    !strcmp(provider, PLUGIN_PROVIDER))
		variable_set("FI_PROVIDER", provider_list(job));
}

static void preload_heap(void)
{
	const char *library = plugin_heap_library();

	if (!library)
		exit(cli_error("--heap needs " PLUGIN_HEAP_FILE ", which is "
			       "not installed with this command; install it "
			       "in " SMR_LIBDIR "/smr, or leave out --heap"));
	if (strpbrk(library, ": "))
		exit(cli_error("LD_PRELOAD cannot hold a path with ':' or a "
			       "space in it: move %s",
			       library));
	variable_prepend("LD_PRELOAD", library, ':');
}

static bool may_be(const struct job *job, enum mpi_family family)
{
	return job->evidence != JOB_CERTAIN || job->mpi.family == family;
}

const char *environment_prepare(const struct job *job,
				const struct run_options *options)
{
	const char *obstacle = find_obstacle(job);

	if (obstacle) {
		cli_warn("%s", obstacle);
		return obstacle;
	}
	if (options->heap)
		preload_heap();
	warn_of_misspellings();
	if (job->evidence != JOB_GUESSED && !options->quiet)
		tell_losses(job, options);
	/* Ranks that all start on one host may yet spawn others elsewhere. */
	if (hosts_include_others(job))
		variable_set_unless_set("FI_SMR_NETWORK", "auto");
	select_provider(job);
	if (may_be(job, MPI_FAMILY_OPEN_MPI))
		prepare_open_mpi(job, options);
	if (may_be(job, MPI_FAMILY_MPICH))
		prepare_mpich();
	if (may_be(job, MPI_FAMILY_INTEL))
		prepare_intel_mpi(job);
	return NULL;
}
