# SPDX-License-Identifier: GPL-2.0-or-later
"""libfabric's tests, as its runfabtests.sh lists, runs and judges them."""

import errno
import re

from suite import FAIL, PASS, SKIP, Result, Suite, run_alone, run_pair

SECONDS = 600
# Each one's folder in test_configs, and its file there for fi_ubertest.
PROVIDERS = {"verbs": ("verbs", "all.test"),
             "verbs;ofi_rxm": ("ofi_rxm", "verbs.test")}
SETS = ["unit", "neg_unit", "regression", "functional", "short", "standard",
        "multinode", "complex"]
MULTINODE_PROCESSES = 3
# ofi_rxm sizes its CQ for this many peers. Soft-RoCE has no CQ large enough
# for the default of 1024.
UNIVERSE_SIZE = 16
NOT_RUN = (errno.ENODATA, errno.ENOSYS)


def outcome_of(statuses):
    if len(set(statuses)) == 1 and statuses[0] in NOT_RUN:
        return SKIP
    return FAIL if any(statuses) else PASS


def run_ubertest(lab, command, provider):
    file = "/".join(["/opt/fabtests/fabtests/test_configs",
                     *PROVIDERS[provider]])
    # Without this flag, an emulated node takes minutes for each of its tests.
    quick = "sed '/test_flags/d; s/^{/& test_flags: FT_FLAG_QUICKTEST,/'"
    statuses, output = run_pair(lab, f"{command} -x", [
        f"{quick} {file} >/tmp/tests && "
        f"{command} -u /tmp/tests {lab.nodes[0].address}"], SECONDS)
    # Its status does not tell of every failure, and its totals do.
    totals = set(re.findall(r"(?m)^(Success|ENOSYS|EIO|ERROR) *: [1-9]",
                            output))
    return Result(PASS if totals == {"Success"} and not any(statuses)
                  else FAIL, output)


class Fabtests(Suite):
    name = "fabtests"
    programs = "/opt/fabtests/bin/fi_msg"
    lab_options = {"nodes": 2, "memory": 3072}

    def __init__(self):
        super().__init__()
        source = self.folder / "fabtests"
        script = (source / "scripts/runfabtests.sh").read_text()
        self.sets = {}
        for provider, (name, _) in PROVIDERS.items():
            file = source / f"test_configs/{name}/{name}.exclude"
            exclusions = re.findall(r"(?m)^[^#\s].*", file.read_text())
            for kind in SETS:
                listed = re.search(rf"(?ms)^{kind}_tests=\((.*?)^\)", script)
                for test in re.findall(r'"(.*)"', listed[1]):
                    if not any(re.search(each, test) for each in exclusions):
                        self.sets[f"{provider}: {test}"] = kind

    def cases(self):
        return list(self.sets)

    def run(self, lab, case):
        provider, test = case.split(": ")
        server, client = (node.address for node in lab.nodes)
        test = test.replace("SERVER_ADDR", server).replace("GOOD_ADDR", client)
        command = f"FI_UNIVERSE_SIZE={UNIVERSE_SIZE} /opt/fabtests/bin/{test}"
        kind = self.sets[case]
        if kind == "complex":
            return run_ubertest(lab, command, provider)
        command += f" -p '{provider}'"
        if kind == "multinode":
            command += f" -I 5 -n {MULTINODE_PROCESSES} -s {server}"
            statuses, output = run_pair(
                lab, command, [command] * (MULTINODE_PROCESSES - 1), SECONDS)
        elif kind in ("functional", "short", "standard"):
            statuses, output = run_pair(
                lab, f"{command} -s {server}",
                [f"{command} -s {client} {server}"], SECONDS)
        else:
            status, output = run_alone(lab.nodes[0], command, SECONDS)
            statuses = [status != errno.ENODATA if kind == "neg_unit"
                        else status]
        return Result(outcome_of(statuses), output)
