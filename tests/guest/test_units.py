# SPDX-License-Identifier: GPL-2.0-or-later
"""The systemd units of the daemons that VMs need."""

import re

import pytest
from pvrdma_lab.files import TOP

pytestmark = pytest.mark.parametrize("unit", ["pvrdma-server", "rdmacm-mux"])


def text_of(unit):
    return (TOP / f"contrib/{unit}/{unit}@.service").read_text()


def test_it_starts_before_all_that_starts_a_domain(unit):
    later = " ".join(re.findall(r"^Before=(.*)", text_of(unit), re.M)).split()
    assert set(later) >= {"libvirtd.service", "virtqemud.service",
                          "libvirt-guests.service"}


def test_instance_keeps_its_dashes(unit):
    """%I, %P, %J and %f would turn each into a slash."""
    assert set(re.findall("%.", text_of(unit))) == {"%i"}
