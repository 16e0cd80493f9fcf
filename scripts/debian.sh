# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-or-later
# A private apt: fetches from any Debian suite without root, and without
# touching the system's sources or package database.

ARCHITECTURE=amd64
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# system_file PACKAGE PATH: prints where a file of one of the system's own packages
# is. If that is not installed, the system's apt fetches and verifies it.
system_file() {
    local package=$1 root=
    if [ ! -e "$2" ]; then
        lock_cache system
        root=$(cached "$CACHE/system-$package" '' unpack_system_package)
    fi
    echo "$root$2"
}

unpack_system_package() {
    (cd "$1" && quietly apt-get download "$package") ||
        die "apt cannot fetch $package: run 'sudo apt-get update'," \
            "and on Ubuntu turn on the component 'universe'"
    dpkg-deb -x "$1"/*.deb "$1"
}

# The mirror that the system already uses for an archive (Debian or
# Debian-Security). Prints nothing if it has none.
system_mirror() {
    # shellcheck disable=SC2016 # apt expands the field, not the shell
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

# Ubuntu's apt uses none, but python-apt's list of distributions has the main one.
debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-$(system_mirror Debian)} list
    if [ -z "$mirror" ] && ! is_debian; then
        list=$(system_file python-apt-common /usr/share/python-apt/templates/Debian.info)
        mirror=$(awk '$1 == "BaseURI:" { print $2; exit }' "$list")
    fi
    [ -n "$mirror" ] || die "apt knows no Debian mirror:" \
        "run 'sudo apt-get update', or set DEBIAN_MIRROR=URL"
    echo "$mirror"
}

# apt_open NAME: selects a private apt whose sources.list is standard input,
# and fetches its indices.
apt_open() {
    local keyring
    keyring=$(system_file debian-archive-keyring "$KEYRING")
    APT_DIR=$CACHE/apt/$1-$ARCHITECTURE
    mkdir -p "$APT_DIR"/{lists/partial,cache/archives/partial,empty,keys}
    # These are the only keys. signed-by= could not take a path with a space.
    cp "$keyring" "$APT_DIR/keys/debian.gpg"
    sed -E "s|^(deb(-src)?) |\1 [arch=$ARCHITECTURE] |" >"$APT_DIR/sources.list"
    : >"$APT_DIR/status"
    cat >"$APT_DIR/apt.conf" <<CONF
Dir::Etc::sourcelist "$APT_DIR/sources.list";
Dir::Etc::sourceparts "$APT_DIR/empty";
Dir::Etc::preferences "$APT_DIR/empty/none";
Dir::Etc::preferencesparts "$APT_DIR/empty";
Dir::Etc::trusted "$APT_DIR/empty/none";
Dir::Etc::trustedparts "$APT_DIR/keys";
Dir::State "$APT_DIR";
Dir::State::lists "$APT_DIR/lists";
Dir::State::status "$APT_DIR/status";
Dir::Cache "$APT_DIR/cache";
APT::Architecture "$ARCHITECTURE";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
#clear APT::Architectures;
#clear APT::Default-Release;
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear DPkg::Post-Invoke;
CONF
    (quietly private_apt get update --error-on=any) ||
        die "cannot read Debian's mirror. DEBIAN_MIRROR=URL chooses another;" \
            "if a key is missing, install a newer debian-archive-keyring"
}

# private_apt get|cache ARGUMENTS...
private_apt() {
    "apt-$1" -c "$APT_DIR/apt.conf" "${@:2}"
}

# apt_unpack DIR PACKAGE...: unpacks these packages, without what they need.
# If it is set, FOR_EACH_DEB names a function that also gets each file, and DIR.
apt_unpack() {
    local target=$1 downloads deb
    shift
    mkdir -p "$target"
    downloads=$(mktemp -d "$APT_DIR/download.XXXXXX")
    (cd "$downloads" && quietly private_apt get download "$@")
    for deb in "$downloads"/*.deb; do
        dpkg-deb -x "$deb" "$target"
        ${FOR_EACH_DEB:-true} "$deb" "$target"
    done
    rm -rf "$downloads"
}

# apt_unpack_all DIR PACKAGE...: unpacks these packages and all that they need.
apt_unpack_all() {
    local plan closure
    plan=$(private_apt get --simulate install "${@:2}") ||
        die "Debian cannot provide: ${*:2}"
    mapfile -t closure < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
    apt_unpack "$1" "${closure[@]}"
}

# open_suite SUITE: a private apt for a release and its security updates, or
# for a release with its backports preferred.
open_suite() {
    local mirror more
    mirror=$(debian_mirror)
    more=$(system_mirror Debian-Security)
    more=${more:+deb $more $1-security main}
    [ "$1" = "${1%-backports}" ] || more="deb $mirror ${1%-backports} main"
    apt_open "$1" <<LIST
deb $mirror $1 main
$more
LIST
    [ "$1" = "${1%-backports}" ] ||
        echo "APT::Default-Release \"$1\";" >>"$APT_DIR/apt.conf"
}

# cached DIR SUITE FUNCTION: has FUNCTION fill DIR from that suite, if any,
# unless it did so before. Prints DIR.
cached() {
    if [ ! -d "$1" ]; then
        rm -rf "$1.partial"
        mkdir "$1.partial"
        [ -z "$2" ] || open_suite "$2"
        "$3" "$1.partial" >&2
        mv "$1.partial" "$1"
    fi
    echo "$1"
}

# Before the name of a tool that builds for ARCHITECTURE.
tool_prefix() {
    [ "$ARCHITECTURE" != arm64 ] || echo aarch64-linux-gnu-
}
