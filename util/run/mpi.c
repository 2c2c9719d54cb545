/* SPDX-License-Identifier: BSD-2-Clause */
#include "run/mpi.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ask.h"
#include "path.h"
#include "util/compiler.h"

/* Debian keeps a library at PREFIX/lib/TRIPLET/openmpi/lib. */
#define LIBRARY_DEPTH_MAX 4

bool mpi_is_launcher_name(const char *program)
{
	static const char *const stems[] = {"mpirun", "mpiexec", "orterun",
					    "oshrun"};
	const char *name = basename(program);

	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		size_t length = strlen(stems[i]);

		if (!strncmp(name, stems[i], length) &&
		    (!name[length] || name[length] == '.'))
			return true;
	}
	return false;
}

static bool has_file(const struct mpi *mpi, const char *name,
		     char file[PATH_MAX])
{
	return path_format(file, "%s/%s", mpi->prefix, name) &&
	       !access(file, F_OK);
}

static void find_library(struct mpi *mpi, const char *names)
{
	char pattern[PATH_MAX];
	glob_t found;

	if (*mpi->library ||
	    !path_format(pattern, "%s/{lib,lib64,lib/*}/%s", mpi->prefix,
			 names) ||
	    glob(pattern, GLOB_BRACE, NULL, &found))
		return;
	path_format(mpi->library, "%s", found.gl_pathv[0]);
	globfree(&found);
}

static bool has_ofi_mtl(const struct mpi *mpi)
{
	char file[PATH_MAX];
	const char *components;

	/* Installed with the component, and far quicker to see than to ask. */
	if (has_file(mpi, "share/openmpi/help-mtl-ofi.txt", file) ||
	    !has_file(mpi, "bin/ompi_info", file))
		return true;
	components = ask((char *[]){file, "--parsable", NULL});
	return !strstr(components, "mca:") ||
	       strstr(components, "mca:mtl:ofi:");
}

static void inspect_open_mpi(struct mpi *mpi, const char *version)
{
	const char *number = strstr(version, ") ");

	mpi->family = MPI_FAMILY_OPEN_MPI;
	mpi->name = "Open MPI";
	mpi->major = number ? (int) strtol(number + 2, NULL, 10) : 0;
	find_library(mpi, "libmpi.so.40");
	if (!has_ofi_mtl(mpi))
		mpi->obstacle =
			"it has no ofi MTL; use a build configured --with-ofi";
}

/* mpichversion loads the whole MPI, so it is asked only as a last resort. */
static bool mpich_loads_libfabric(const struct mpi *mpi)
{
	char file[PATH_MAX];
	const char *device;

	if (*mpi->library)
		return ask_library(mpi->library, "libfabric.so", file);
	if (!has_file(mpi, "bin/mpichversion", file))
		return true;
	device = strstr(ask((char *[]){file, NULL}), "Device:");
	return !device || memmem(device, strcspn(device, "\n"), "ofi", 3);
}

static void inspect_mpich(struct mpi *mpi)
{
	mpi->family = MPI_FAMILY_MPICH;
	mpi->name = "MPICH";
	find_library(mpi, "{libmpi,libmpich}.so.12");
	if (!mpich_loads_libfabric(mpi))
		mpi->obstacle = "it has no ofi netmod, or a built-in libfabric "
				"that loads no plugin; use a build configured "
				"--with-device=ch4:ofi --with-libfabric=DIR";
}

static bool inspect(char *launcher, struct mpi *mpi)
{
	const char *version = ask((char *[]){launcher, "--version", NULL});

	if (strstr(version, "Open MPI") || strstr(version, "OpenRTE")) {
		inspect_open_mpi(mpi, version);
	} else if (strstr(version, "Intel(R) MPI")) {
		mpi->family = MPI_FAMILY_INTEL;
		mpi->name = "Intel MPI";
		find_library(mpi, "libmpi.so.12");
	} else if (strstr(version, "HYDRA")) {
		inspect_mpich(mpi);
	}
	return mpi->family;
}

bool mpi_of_launcher(const char *program, struct mpi *mpi)
{
	char file[PATH_MAX], bindir[PATH_MAX];

	*mpi = (struct mpi){0};
	return mpi_is_launcher_name(program) &&
	       path_find_program(program, file) && path_parent(file, bindir) &&
	       path_parent(bindir, mpi->prefix) && inspect(file, mpi);
}

/* The launcher that came with a library knows its version and its maker. */
static bool find_launcher(struct mpi *mpi, bool is_open_mpi,
			  char file[PATH_MAX])
{
	const char *own =
		is_open_mpi ? "bin/mpiexec.openmpi" : "bin/mpiexec.hydra";

	if (!path_parent(mpi->library, mpi->prefix))
		return false;
	for (int depth = 0; depth < LIBRARY_DEPTH_MAX; depth++) {
		memcpy(file, mpi->prefix, PATH_MAX);
		if (!path_parent(file, mpi->prefix))
			return false;
		if (has_file(mpi, own, file) ||
		    has_file(mpi, "bin/mpiexec", file))
			return true;
	}
	return false;
}

bool mpi_of_program(const char *file, struct mpi *mpi)
{
	char launcher[PATH_MAX];
	bool is_open_mpi;

	*mpi = (struct mpi){0};
	if (!ask_is_dynamic_program(file) ||
	    (!ask_library(file, "libmpi.so", mpi->library) &&
	     !ask_library(file, "libmpich.so", mpi->library)))
		return false;
	is_open_mpi = !strstr(basename(mpi->library), ".so.12");
	if (find_launcher(mpi, is_open_mpi, launcher))
		return inspect(launcher, mpi);
	if (!is_open_mpi)
		inspect_mpich(mpi);
	return mpi->family;
}

/* The value in a line "NAME = VALUE" whose name has this text, or NULL. */
static const char *parameter_in(const char *file, const char *text)
{
	static char line[1024];
	FILE *stream = fopen(file, "re");
	char *value = NULL;

	if (!stream)
		return NULL;
	while (!value && fgets(line, sizeof(line), stream)) {
		line[strcspn(line, "#\n")] = '\0';
		value = strstr(line, text);
		value = value ? strchr(value, '=') : NULL;
	}
	fclose(stream);
	return value ? value + strspn(value, "= \t") : NULL;
}

const char *mpi_parameter(const struct mpi *mpi, const char *text)
{
	const char *home = getenv("HOME"), *value;
	char file[PATH_MAX];

	if (home && path_format(file, "%s/.openmpi/mca-params.conf", home) &&
	    (value = parameter_in(file, text)))
		return value;
	if (!strcmp(mpi->prefix, "/usr"))
		return parameter_in("/etc/openmpi/openmpi-mca-params.conf",
				    text);
	return has_file(mpi, "etc/openmpi-mca-params.conf", file) ?
		       parameter_in(file, text) :
		       NULL;
}
