#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Packs what "make install" installs, and prints the package's file name.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
umask 022

"$TOP/scripts/install.sh" install "$work/root" /usr
gzip -9nr root/usr/share/man
cp "$TOP/COPYING" root/usr/share/doc/pvrdma/copyright
mkdir debian root/DEBIAN
: >debian/control
libraries=$(dpkg-shlibdeps -O root/usr/{{lib/pvrdma/bin,sbin}/*,bin/pvrdma-check} 2>log) || die "$(cat log)"
lab=$("$TOP/scripts/install-packages.sh" --list guest | paste -sd,)
version=$(version)+qemu$(cat "$BUILD/qemu-objects/../source/VERSION")
architecture=$(dpkg --print-architecture)

cat >root/DEBIAN/control <<CONTROL
Package: pvrdma
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The pvrdma developers} <${DEBEMAIL:-root@localhost}>
Section: otherosfs
Priority: optional
Installed-Size: $(du -sk root | cut -f1)
Depends: ${libraries#*=}, python3 (>= 3.11)
Recommends: ibverbs-providers, ${lab//,/, }
Description: QEMU with VMware's paravirtual RDMA device
 qemu-pvrdma gives an unmodified guest RDMA, with or without a host adapter.
 pvrdma-server gives the same device to a stock QEMU.
 pvrdma-lab runs a cluster of such guests, and needs the recommended packages.
 rdmacm-mux shares an adapter's connection manager between VMs.
 pvrdma-check tests an adapter and its host, with no VM.
CONTROL
package=$BUILD/pvrdma_${version}_$architecture.deb
rm -f "$BUILD"/pvrdma_*.deb
quietly dpkg-deb --root-owner-group -z3 --build root "$package"
echo "$package"
