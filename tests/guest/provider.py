# SPDX-License-Identifier: GPL-2.0-or-later
"""Running programs with the extended provider, which every guest has."""

import re

from machines import exchange
from programs import PAYLOAD, put_program

RUN = "/extended/provider/run"
MEET_PORT = 18600
# For a guest that has the patched driver, and the provider for every program.
EXTENDED_GUEST = {"kernel_arguments": "lab_provider=extended"}
CHECKS = re.findall(r'{ "([\w-]+)", \w+ }',
                    (PAYLOAD / "every-verb.c").read_text())
QUICK_CHECKS = [name for name in CHECKS if name != "large"]


def every_verb_command(checks, *guests):
    program, = {put_program(guest, "every-verb") for guest in guests}
    return f"{RUN} {program} {','.join(checks)}"


def check_verbs(checks, target, initiator):
    command = every_verb_command(checks, target, initiator)
    for output in exchange(target, command, initiator,
                           f"{command} {target.tcp_address}", port=MEET_PORT):
        assert output.splitlines() == [f"{name} passed" for name in checks]


def check_local_verbs(guest):
    assert guest.run(f"{RUN} {put_program(guest, 'local-verbs')}"
                     ) == "passed\n"
