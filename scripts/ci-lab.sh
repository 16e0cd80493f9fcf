#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# ci-lab.sh name|start|test: the steps of action.yml. Its inputs come in variables,
# and are only ever arguments.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

# A later step would see another action's name and version.
do_name() {
    [[ $VERSION$REPOSITORY =~ ^[[:alnum:]._/-]*$ ]] || die "the version is no tag's name"
    printf 'version=%s\nrepository=%s\n' "$VERSION" "$REPOSITORY" >>"$GITHUB_OUTPUT"
}

# An action that is pinned by commit knows only that, and a release has a tag.
tag_of_commit() {
    local tags commit tag
    tags=$(gh api --paginate "repos/$REPOSITORY/tags" --jq '.[] | .commit.sha + " " + .name')
    while read -r commit tag; do
        # A tag that moves, such as v1, has no release of its own.
        if [ "$commit" = "${VERSION,,}" ] &&
            gh api --silent "repos/$REPOSITORY/releases/tags/$tag" 2>/dev/null; then
            echo "$tag"
            return
        fi
    done <<<"$tags"
    die "$REPOSITORY has no release at commit $VERSION: pin the commit of a" \
        "release, or give the input 'version' or 'bundle'"
}

fetch_release() {
    local folder tag=$VERSION
    folder=$CACHE/release-$(digest <<<"$REPOSITORY $VERSION")
    [ -n "$VERSION" ] || die "give the input 'version' or 'bundle'"
    if [ ! -d "$folder" ]; then
        [[ ! $VERSION =~ ^[[:xdigit:]]{40}$ ]] || tag=$(tag_of_commit)
        gh release download --repo "$REPOSITORY" --pattern 'pvrdma-*.tar.xz' \
            --dir "$folder.partial" --clobber -- "$tag" >&2
        mv "$folder.partial" "$folder"
    fi
    echo "$folder"/pvrdma-*.tar.xz
}

do_start() {
    local archive home more=() option
    archive=${BUNDLE:-$(fetch_release)}
    # Always the same, as a saved boot is for one path.
    home=$RUNNER_TEMP/pvrdma
    mkdir -p "$home"
    tar -xJ --strip-components=1 -C "$home" <"$archive"
    echo "$home/bin" >>"$GITHUB_PATH"
    if [ -e /dev/kvm ] && [ ! -w /dev/kvm ]; then
        sudo -n chown "$(id -u)" /dev/kvm || say "Going on without KVM"
    fi
    [ "$NODES" != 0 ] || return 0
    while read -r option; do
        [ -z "$option" ] || more+=("$option")
    done <<<"${OPTIONS//$'\r'/}"
    "$home/bin/pvrdma-lab" up --nodes="$NODES" --logs="$LOGS" "${more[@]}"
    "$home/bin/pvrdma-lab" capture --keep 32 "$LOGS/switch.pcap" &>"$LOGS/capture.log" &
    until grep -qs Capturing "$LOGS/capture.log"; do
        kill -0 $! || die "$(cat "$LOGS/capture.log")"
        sleep 0.05
    done
}

do_test() {
    local status=0
    "$(realpath -- "$SCRIPT")" || status=$?
    [ $status = 0 ] || [ "$NODES" = 0 ] || pvrdma-lab why | tee "$LOGS/why.txt" || true
    exit $status
}

"do_$1"
