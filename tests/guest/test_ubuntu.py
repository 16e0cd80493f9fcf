# SPDX-License-Identifier: GPL-2.0-or-later
"""Fetching from Debian on a host whose apt has neither its address nor keys.

Both distributions' archives are folders here, each signed with its own key.
"""

import os
import shutil
import subprocess

import pytest
from pvrdma_lab.files import TOP

KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
DISTRIBUTIONS = "usr/share/python-apt/templates/Debian.info"
# As a user without root, and with no network.
ON_UBUNTU = """
    mount --bind "$0/os-release" /etc/os-release
    mount --bind "$0/apt" /etc/apt
    mount --bind "$0/state" /var/lib/apt
    for hidden in /var/{cache/apt,lib/dpkg} /usr/share/{keyrings,python-apt}
    do
        [ ! -d $hidden ] || mount -t tmpfs hidden $hidden
    done
    exec unshare --map-user=1000 --map-group=1000 "$@"
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(content))


class Archive:
    def __init__(self, folder, label, suite):
        self.folder, self.label, self.suite = folder / label, label, suite
        self.home = folder / f"{label}-keys"
        self.home.mkdir(0o700)
        self.gpg("--passphrase=", "--quick-generate-key", label, "ed25519")
        self.key = self.gpg("--export")

    def gpg(self, *arguments, **more):
        try:
            return subprocess.check_output(
                ["gpg", "--homedir", self.home, "--batch", *arguments],
                **more)
        finally:
            subprocess.run(["gpgconf", "--homedir", self.home, "--kill",
                            "gpg-agent"], check=True)

    def publish(self, packages):
        def run(*command):
            return subprocess.check_output(command, cwd=self.folder)

        for name, files in packages.items():
            write(self.folder / name, files | {"DEBIAN/control": (
                f"Package: {name}\nVersion: 1\nArchitecture: all\n"
                "Maintainer: none\nDescription: none\n")})
            run("dpkg-deb", "--build", name)
        suite = self.folder / "dists" / self.suite
        write(suite, {"main/binary-amd64/Packages":
                      run("apt-ftparchive", "packages", ".")})
        release = f"Label: {self.label}\nSuite: {self.suite}\n".encode()
        write(suite, {"InRelease": self.gpg("--clearsign", input=release + run(
            "apt-ftparchive", "release", suite))})


class Ubuntu:
    def __init__(self, folder):
        self.folder = folder
        self.debian = Archive(folder, "Debian", "bookworm")
        self.debian.publish({"greeting": {"text": "from Debian"}})
        self.own = Archive(folder, "Ubuntu", "noble")
        self.own.publish({
            "debian-archive-keyring": {KEYRING: self.debian.key},
            "python-apt-common": {DISTRIBUTIONS: (
                f"Suite: bookworm\nBaseURI: copy:{self.debian.folder}/\n\n"
                "Suite: bookworm-security\nBaseURI: copy:/absent/\n")}})
        write(folder, {
            "os-release": "ID=ubuntu\nID_LIKE=debian\n",
            "apt/sources.list": f"deb copy:{self.own.folder} noble main\n",
            "apt/trusted.gpg.d/ubuntu.gpg": self.own.key,
            "apt/apt.conf.d/release": 'APT::Default-Release "noble";\n',
            "state/lists/partial/.keep": ""})

    def run(self, *command, **variables):
        return subprocess.run(
            ["unshare", "--map-root-user", "--mount", "--net", "bash", "-ec",
             ON_UBUNTU, self.folder, *command], text=True, timeout=120,
            capture_output=True, env=variables | {
                "PATH": os.defpath, "PVRDMA_CACHE": self.folder / "a cache"})

    def update(self):
        self.run("apt-get", "update").check_returncode()

    def fetch(self, **variables):
        return self.run(TOP / "scripts/fetch-program.sh", "greeting",
                        "bookworm", **variables)


@pytest.fixture
def ubuntu(tmp_path):
    return Ubuntu(tmp_path)


def expect_greeting(fetched):
    assert fetched.returncode == 0, fetched.stderr
    with open(f"{fetched.stdout.strip()}/text") as text:
        assert text.read() == "from Debian"


def test_it_finds_debian_once_apt_has_its_own_lists(ubuntu):
    assert "run 'sudo apt-get update'" in ubuntu.fetch().stderr
    ubuntu.update()
    expect_greeting(ubuntu.fetch())


def test_a_chosen_mirror(ubuntu):
    ubuntu.update()
    moved = ubuntu.debian.folder.rename(ubuntu.folder / "moved")
    assert "DEBIAN_MIRROR=URL" in ubuntu.fetch().stderr
    expect_greeting(ubuntu.fetch(DEBIAN_MIRROR=f"copy:{moved}"))


def test_only_debians_key_will_do(ubuntu):
    """Not even the one that the system trusts."""
    ubuntu.update()
    shutil.rmtree(ubuntu.debian.folder)
    ubuntu.debian.home = ubuntu.own.home
    ubuntu.debian.publish({"greeting": {"text": "from another"}})
    refused = ubuntu.fetch()
    assert refused.returncode and not refused.stdout
    assert "is not signed" in refused.stderr
    assert "a newer debian-archive-keyring" in refused.stderr
