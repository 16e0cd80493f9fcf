#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Packs contrib/pvrdma-guest, and prints the package's file name.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
umask 022
chmod 755 "$work"
cd "$TOP/contrib/pvrdma-guest"
install -D -t "$work/DEBIAN" postinst prerm
install -D -t "$work/usr/src/pvrdma-guest-1" build-driver
install -m 644 -t "$work/usr/src/pvrdma-guest-1" dkms.conf
install -D -m 644 -t "$work/usr/src/pvrdma-guest-1/patches" patches/*
install -D -m 644 default "$work/etc/default/pvrdma-guest"
echo /etc/default/pvrdma-guest >"$work/DEBIAN/conffiles"
mkdir -p "$work/usr/lib"
cp -a "$("$TOP/scripts/build-provider.sh")" "$work/usr/lib/pvrdma-guest"
chmod -R a+rX "$work"
newest=$(printf '%s\n' "$work"/usr/lib/pvrdma-guest/rdma-core-* | tail -n 1)
sed "s/@INTERFACE@/$(basename "${newest##*-}" .so)/" divert |
    install /dev/stdin "$work/usr/lib/pvrdma-guest/divert"
install -D -m 644 "$TOP/COPYING" "$work/usr/share/doc/pvrdma-guest/copyright"
# The driver binds only beside a vmxnet3 that is bound already.
install -D -m 644 /dev/stdin "$work/usr/lib/modprobe.d/pvrdma.conf" \
    <<<'softdep vmw_pvrdma pre: vmxnet3'
echo 'interest-noawait /usr/src' >"$work/DEBIAN/triggers"
version=$(version)
cat >"$work/DEBIAN/control" <<CONTROL
Package: pvrdma-guest
Version: $version
Architecture: all
Maintainer: ${DEBFULLNAME:-The pvrdma developers} <${DEBEMAIL:-root@localhost}>
Section: kernel
Priority: optional
Depends: dkms, linux-source, linux-headers-amd64 | linux-headers-generic, xz-utils, patch
Recommends: rdma-core, ibverbs-providers, ibverbs-utils
Description: Linux's driver for VMware's paravirtual RDMA device
 Debian's kernels leave vmw_pvrdma out. This package has DKMS build it,
 from each kernel's own source package, unmodified unless you choose patches.
 It also has the extended provider, which gives programs every verb on the
 device of QEMU or pvrdma-server, and leaves other devices to rdma-core's.
CONTROL
mkdir -p "$BUILD"
rm -f "$BUILD"/pvrdma-guest_*.deb
quietly dpkg-deb --root-owner-group --build "$work" "$BUILD/pvrdma-guest_${version}_all.deb"
echo "$BUILD/pvrdma-guest_${version}_all.deb"
