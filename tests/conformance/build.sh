#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build.sh SUITE: prints a cached Debian 13 root that has the suite in /opt/SUITE.
# shellcheck source=tests/root.sh
. "$(dirname "$0")/../root.sh"

ROOT=$("$TOP/tests/fetch-root.sh" trixie ibverbs-providers ibverbs-utils rdmacm-utils \
    python3-pyverbs perftest iproute2 libfabric-dev libfabric-bin libtensorpipe-dev \
    libgtest-dev libgmock-dev libnop-dev libuv1-dev g++ make pkgconf automake libtool \
    librdmacm-dev python3-yaml ethtool)
MPI_JOB=("$TOP"/tests/conformance/{mpi-job,late-receive}.c)

# Each program would load them all, which takes an emulated node a second.
remove_other_providers() {
    find "$1/etc/libibverbs.d" -type f -not -name rxe.driver -not -name vmw_pvrdma.driver -delete
}

build_rdma_core() {
    fetch_source rdma-core "$1"
    # It would hide Debian's build of it.
    rm -r "$1/pyverbs"
    # unittest exits with 5 when it has run no test.
    in_root /opt/rdma-core.partial 'python3 -m compileall -q tests
        python3 tests/run_tests.py --list-tests >cases || [ $? = 5 ]'
}

# The root has Debian's build.
build_perftest() {
    :
}

# The tests that upstream's CMakeLists.txt has for the ibv transport, on Debian's library.
build_tensorpipe() {
    fetch_source tensorpipe "$1"
    # shellcheck disable=SC2016 # for the inner shell
    in_root /opt/tensorpipe.partial/tensorpipe/test '
        objects="test.o test_environment.o transport/context_test.o transport/connection_test.o
            transport/listener_test.o transport/ibv/connection_test.o transport/ibv/ibv_test.o
            transport/ibv/sockaddr_test.o"
        make CXXFLAGS="-I../.. -include array -include cstdint" $objects
        c++ -o ../../tests $objects -ltensorpipe -lgmock -lgtest_main -lgtest
        ../../tests --gtest_list_tests >../../cases'
}

build_fabtests() {
    fetch_source libfabric "$1"
    in_root /opt/fabtests.partial/fabtests './autogen.sh
        ./configure CFLAGS=-O1 --disable-efa --bindir=/opt/fabtests.partial/bin
        make install-binPROGRAMS'
}

# edit FILE SED-SCRIPT: fails if that changes nothing.
edit() {
    sed -E -i.orig "$2" "$1"
    if cmp -s "$1" "$1.orig"; then
        die "$1 has nothing for '$2'"
    fi
}

edit_mpich_tests() (
    local file name rounds
    cd "$1"
    # Stress tests and benchmarks, whose rounds would take an emulated node hours in all.
    while read -r file name rounds; do
        edit "$file" "s/^(#define $name) .*/\1 $rounds/"
    done <<EOF
pt2pt/sendflood.c LOOP_COUNT 5000
coll/allgatherv4.c LOOPS 1
coll/nonblocking3.c MAIN_ITERATIONS 10000
rma/adlb_mimic1.c NUM_TIMES 50
rma/atomic_get.c LOOP 10
rma/atomic_rmw_cas.c LOOP_SIZE 1000
rma/large_acc_flush_local.c LOOP 2
rma/linked_list_bench_lock_all.c NUM_ELEMS 100
rma/linked_list_bench_lock_excl.c NUM_ELEMS 100
rma/linked_list_bench_lock_shr.c NUM_ELEMS 100
rma/mutex_bench.c NUM_ITER 100
EOF
    edit coll/allredmany.c 's/i < 10000/i < 1000/'
    # MPICH's MPI_Win_start counts posts from any rank, and waits for an exact number.
    # A post for the next epoch can take it past that, on any transport.
    edit rma/pscw_ordering.c 's/MPI_Win_wait\(win\);/& MPI_Barrier(MPI_COMM_WORLD);/'
)

# Debian's MPICH has one network module, and conda-forge's both. That has no tests.
# Each test becomes a shared library, for mpi-job.c.
build_mpich() {
    local prefix
    prefix=$("$TOP/tests/fetch-conda.sh" mpich=5.0 'ucx>=1.19')
    mkdir -p "$ROOT$prefix"
    cp -aT "$prefix" "$ROOT$prefix"
    remove_other_providers "$ROOT$prefix"
    ln -s "$prefix" "$1/mpi"
    fetch_source mpich "$1"
    edit_mpich_tests "$1/test/mpi"
    # shellcheck disable=SC2016 # for the inner shell
    in_root /opt/mpich.partial/test/mpi 'export MPICH_CC=gcc
        ./configure CFLAGS="-O3 -fPIC -fno-plt -fno-semantic-interposition" \
            --with-mpi="$(realpath ../../mpi)" --enable-strictmpi \
            --disable-fortran --disable-cxx --disable-dependency-tracking
        for folder in dtpools util; do make -C $folder; done
        for goal in pt2pt coll rma "rma aint aint_collattach"; do
            make LDFLAGS="-Wc,-shared -Wl,-Bsymbolic" -C $goal
        done'
    cp "${MPI_JOB[@]}" "$1"
    in_root /opt/mpich.partial 'export MPICH_CC=gcc
        make CC=mpi/bin/mpicc CFLAGS="-D_GNU_SOURCE -O2 -rdynamic" \
            --eval "mpi-job: late-receive.o" mpi-job'
}

lock_cache conformance
remove_other_providers "$ROOT"
mkdir -p "$ROOT/opt/preload"
cp -u "$TOP"/{lab/guest/late-connect,tests/{guest/payload/listed-part,conformance/announce-listen}}.c \
    "$ROOT/opt/preload"
# shellcheck disable=SC2016 # for the inner shell
in_root /opt/preload 'for file in *.c; do
    make CFLAGS="-D_GNU_SOURCE -shared -fPIC" "${file%.c}"; done'
# The suite's folder has a fixed name, so a file beside it says how it was built.
recipe=$(cat "$0" "${MPI_JOB[@]}" | digest)
grep -qsx "$recipe" "$ROOT/opt/$1.recipe" || rm -rf "$ROOT/opt/$1"
cached "$ROOT/opt/$1" '' "build_${1//-/_}" >/dev/null
echo "$recipe" >"$ROOT/opt/$1.recipe"
echo "$ROOT"
