#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# report-coverage.sh FOLDER: sums up the counts that a build's tests left.
# Run it through "make coverage".
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
cd "$TOP"

LEAST_PERCENT=90
build=$(realpath "$1")

# The guest tests' programs write under reports/, as the nested lab can too.
(cd "$build" && find . -path ./reports -prune -o -name '*.gcno' -print0 |
    xargs -0 cp --parents -t "$build/reports/$build")
gcovr -j "$(nproc)" --object-directory "$(realpath "$build/qemu-objects")" \
    --filter hw/ --filter contrib/ --txt "$build/lines.txt" "$build"
say "The lines that no test runs are listed in $build/lines.txt"
awk -v least=$LEAST_PERCENT '$1 == "TOTAL" {
    printf "%d of the %d lines under hw/ and contrib/ ran\n", $3, $2
    printf "Line coverage: %.1f%%\n", 100 * $3 / $2
    exit 100 * $3 < least * $2
}' "$build/lines.txt"
