# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the stages share.
# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

export CI=true

# shellcheck disable=SC2034 # .ci/run installs them
ci_packages=(
	clang clang-format clang-tidy git hpcc iproute2 lammps libclang-rt-dev
	mandoc mypy shellcheck spin
)

cache=${SMR_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/smr}
declare -A conda_packages=(
	[mpich]='mpich=5 libfabric=2.6'
	[ompi5]='openmpi=5 libfabric=2.6'
	[impi]='impi_rt'
	[mpich4]='mpich=4.1.2=h*'
	[ompi4bare]='openmpi=4.1.6=h*'
	[gcc8]='gcc_impl_linux-64=8 sysroot_linux-64=2.28'
)

# conda_require NAME: makes $cache/NAME from conda-forge, unless it is there.
conda_require() {
	local prefix=$cache/$1 specs

	[[ ! -f $prefix/conda-meta/history ]] || return 0
	[[ ! -e $prefix ]] || die "$prefix is incomplete; remove it"
	command -v micromamba >/dev/null ||
		die "micromamba is missing; install it, so that CI can get" \
			"${conda_packages[$1]} from conda-forge"
	read -ra specs <<<"${conda_packages[$1]}"
	if ! micromamba create -qy -p "$prefix" -c conda-forge "${specs[@]}"; then
		rm -rf "$prefix"
		die "conda-forge did not supply ${specs[*]}"
	fi
}

# mpi_each FUNCTION: calls it with the title, compiler and launcher of each MPI
# that can use libfabric.
mpi_each() {
	local name

	for name in ompi5 mpich impi; do
		conda_require "$name"
	done
	# conda-forge's wrappers name a compiler that their packages do not bring.
	export MPICH_CC=gcc OMPI_CC=gcc
	"$1" "Open MPI 4.1" mpicc.openmpi mpirun.openmpi
	"$1" "Open MPI 5" "$cache/ompi5/bin/mpicc" "$cache/ompi5/bin/mpirun"
	"$1" "MPICH 5" "$cache/mpich/bin/mpicc -Wl,-rpath,$cache/mpich/lib" \
		"$cache/mpich/bin/mpiexec -localhost 127.0.0.1"
	# Intel's runtime comes without a header, but has MPICH's binary interface.
	I_MPI_ROOT=$cache/impi "$1" "Intel MPI" \
		"gcc -I$cache/mpich/include -L$cache/impi/lib \
-Wl,-rpath,$cache/impi/lib,--no-as-needed -lmpi" \
		"$cache/impi/bin/mpiexec -bootstrap fork -localhost 127.0.0.1"
}

# sources PATTERN...: lists matching files, committed or new, ended by NULs.
sources() {
	git ls-files -z --cached --others --exclude-standard "$@"
}
