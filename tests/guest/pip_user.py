# SPDX-License-Identifier: GPL-2.0-or-later
"""Someone who has installed the Python package, and runs pytest with it."""

import os
import shutil
import subprocess
import sys

from pvrdma_lab.files import BUILD, TOP


def install(folder):
    """From a checkout in the folder. Returns where the package is."""
    checkout, site = folder / "a checkout", folder / "site"
    shutil.copytree(TOP / "lab", checkout / "lab")
    for name in ("pyproject.toml", "setup.cfg"):
        shutil.copy(TOP / name, checkout)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet",
                    "--no-index", "--no-build-isolation", "--target", site,
                    checkout], check=True)
    (checkout / "build/bin").symlink_to(BUILD / "bin")
    return site


def start_pytest(user, site, *arguments, path=os.defpath):
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments], cwd=user.work, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        env=os.environ | user.variables | {"PYTHONPATH": str(site),
                                           "PATH": path})


def run_pytest(*arguments, **options):
    return start_pytest(*arguments, **options).communicate(timeout=900)[0]


def copy_example(user):
    for name in ("journal.c", "test_journal.py"):
        shutil.copy(TOP / "docs/examples" / name, user.work)
