#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fuzz.sh SECONDS TARGET...: runs each fuzzer for that long, from its corpus.
# Run it through "make fuzz". With KEEP_CORPUS set, it then rewrites the corpus.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
cd "$TOP"

FUZZER=build/fuzz/tests/run
seconds=$1
export G_SLICE=always-malloc PVRDMA_FUZZ

unpack() {
    local count=0 line
    mkdir -p "$2"
    while read -r line; do
        count=$((count + 1))
        base64 -d <<<"$line" >"$2/kept-$count"
    done <"$1"
}

# Keeps the shortest inputs that cover the same edges.
pack() {
    local few file
    few=$(mktemp -d)
    quietly "$FUZZER" -merge=1 -use_counters=0 "$few" "$2"
    for file in "$few"/*; do
        base64 -w0 "$file"
        echo
    done | LC_ALL=C sort >"$1"
    rm -r "$few"
}

for PVRDMA_FUZZ in "${@:2}"; do
    corpus=tests/fuzz/corpus/$PVRDMA_FUZZ.base64
    found=build/fuzz/$PVRDMA_FUZZ
    [ -e "$corpus" ] || die "there is no fuzzer called $PVRDMA_FUZZ"
    say "Fuzzing $PVRDMA_FUZZ for $seconds s; the log is $found.log"
    unpack "$corpus" "$found"
    # ASan holds back several inputs' freed memory. More only misses the cache.
    quarantine=16
    [ "$PVRDMA_FUZZ" != verbs ] || quarantine=2
    # The entropic schedule's accounts cost more than running an input does.
    ASAN_OPTIONS=quarantine_size_mb=$quarantine:${ASAN_OPTIONS:-} \
        "$FUZZER" -max_total_time="$seconds" -max_len=256 -len_control=0 -timeout=20 \
        -entropic=0 -artifact_prefix="$found-" "$found" 2>"$found.log" ||
        die "$(grep -av "^#[0-9]" "$found.log" | tail -n 60)"
    grep -a DONE "$found.log"
    [ -z "${KEEP_CORPUS:-}" ] || pack "$corpus" "$found"
done
