#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Checks all code. Run it through "make lint", which builds the headers first.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"
cd "$TOP"

c_files() {
    find contrib docs hw lab tests -name "$1" "${@:2}"
}

# tidy FLAGS...: analyses the files named on standard input.
tidy() {
    xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" 2>&1 |
        sed '/ warnings\? generated\.$/d'
}

# QEMU's headers count as the system's, so that only our code is judged.
glue_flags() {
    local objects tree dir
    objects=$(realpath build/qemu-objects)
    tree=$objects/../source
    for dir in "$objects" "$tree" "$tree/include" "$tree/linux-headers" \
        "$tree/host/include/$(uname -m)" "$tree/host/include/generic"; do
        printf '%s\n' -isystem "$dir"
    done
    printf '%s\n' -D_GNU_SOURCE -fms-extensions -Wno-microsoft-anon-tag
}

say "clang-format"
c_files '*.[ch]' -exec clang-format --dry-run --Werror {} +

say "Layout"
scripts/check-layout.py .
! grep -nE '^\s*(from|import) .*\bcli\b' lab/pvrdma_lab/{,api/,supervisor/}*.py ||
    die "the lab's library may not import its command"

say "flake8, mypy and shellcheck"
/usr/bin/python3 -m flake8 docs lab lab/pvrdma-lab scripts tests
/usr/bin/python3 -m mypy lab/pvrdma_lab scripts/*.py
shellcheck -x .ci/run scripts/*.sh lab/*.sh tests/{,conformance/}*.sh lab/guest/{init,lab-*} \
    tests/guest/payload/remote-shell scripts/bundle/start.in docs/examples/*.sh \
    contrib/pvrdma-provider/run contrib/pvrdma-guest/{build-driver,d*,p*inst,prerm}

say "clang-tidy; the ICRC with zlib"
read -ra flags < <(make -s -f tests/unit.mk flags)
mpi=$(system_file libmpich-dev "/usr/include/$(uname -m)-linux-gnu/mpich/mpi.h")
ucp=$(system_file libucx-dev /usr/include/ucp)
c_files '*.c' -not -path '*/qemu[/_]*' -not -path '*/pvrdma-provider/*' -not -name provider_glue.c |
    tidy "${flags[@]}" -idirafter "${mpi%/*}" -idirafter "${ucp%/*}"
c_files '*.c' '(' -path '*/pvrdma-provider/*' -o -name provider_glue.c ')' |
    tidy "${flags[@]}" -isystem "$(scripts/fetch-rdma-core.sh)/56"
cc -fsyntax-only "${flags[@]}" -UCONFIG_ISAL hw/rdma/roce/roce_crc.c

# These files need the headers that QEMU's build makes.
scripts/build-qemu.sh
say "clang-tidy on the glue; the compiler's warnings, where QEMU's build has fewer"
mapfile -t glue < <(glue_flags)
flags=(-I. "${glue[@]}" "${flags[@]/#-Ibuild*/-I.}")
c_files '*.c' -path '*/qemu[/_]*' | tidy "${flags[@]}"
c_files '*.c' -path '*/qemu[/_]*' -exec cc -fsyntax-only "${flags[@]}" {} +
