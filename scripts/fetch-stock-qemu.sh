#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-stock-qemu.sh x86_64|aarch64: prints a cached folder whose "qemu" runs
# Debian's newest binary, unchanged, with its own libraries and firmware.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

declare -A PACKAGE=([x86_64]=qemu-system-x86 [aarch64]=qemu-system-arm)
TARGET=$1

write_launcher() {
    local libraries=$root/usr/lib/x86_64-linux-gnu
    {
        echo '#!/usr/bin/env bash'
        printf '%q ' export "QEMU_MODULE_DIR=$libraries/qemu"
        echo
        printf '%q ' exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" \
            "$root/usr/bin/qemu-system-$TARGET" -L "$root/usr/share/qemu" \
            -L "$root/usr/share/seabios"
        echo '"$@"'
    } >"$1/qemu"
    chmod +x "$1/qemu"
}

root=$("$TOP/scripts/fetch-program.sh" "${PACKAGE[$TARGET]}" trixie-backports)
lock_cache guest
cached "$CACHE/stock-qemu-$TARGET" '' write_launcher
