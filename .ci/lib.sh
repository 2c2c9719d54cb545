# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the stages share.
# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

export CI=true

# shellcheck disable=SC2034 # .ci/run installs them
ci_packages=(
	clang clang-format clang-tidy git hpcc libclang-rt-dev mandoc mypy
	shellcheck spin
)

cache=${SMR_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/smr}
declare -A conda_packages=(
	[mpich]='mpich=5 libfabric=2.6'
	[ompi5]='openmpi=5 libfabric=2.6'
	[impi]='impi_rt'
)

# conda_require NAME: makes $cache/NAME from conda-forge, unless it is there.
conda_require() {
	local prefix=$cache/$1 specs

	[[ ! -x $prefix/bin/mpiexec && ! -d $prefix/include/rdma ]] || return 0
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

# sources PATTERN...: lists matching files, committed or new, ended by NULs.
sources() {
	git ls-files -z --cached --others --exclude-standard "$@"
}
