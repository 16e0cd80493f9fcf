# SPDX-License-Identifier: GPL-2.0-or-later
"""Our ABI headers against the driver's own, from Debian's kernel source.

The checks are read out of our headers, so a new field or constant cannot be
left out. They run as static assertions in one C file.
"""

import re
import subprocess

import pytest
from pvrdma_lab.files import TOP, image

OURS = re.sub(r"/\*.*?\*/", "", "".join(
    (TOP / "hw/net/pvrdma" / name).read_text()
    for name in ("pvrdma_abi.h", "pvrdma_abi_commands.h")), flags=re.DOTALL)

PRELUDE = """
#include <stddef.h>
#include <linux/types.h>
#include <rdma/ib_user_verbs.h>
typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef int atomic_t;
#define atomic_read(p) (*(p))
#define atomic_set(p, v) (*(p) = (v))
#define BIT(n) (1U << (n))
enum ib_mtu { A };
enum ib_mr_type { B };
enum ib_cq_notify_flags { C };
enum ib_qp_type { D };
enum ib_srq_attr_mask { E };
enum rdma_link_layer { F };
#include "vmw_pvrdma-abi.h"
#include "pvrdma_dev_api.h"
#include "pvrdma_ring.h"
#include "hw/net/pvrdma/pvrdma_abi_commands.h"
#include "contrib/pvrdma-provider/kernel.h"
#define SIZE(type, field) sizeof(((type *)0)->field)
"""

# Whole structures: the same size, and fields of the same names.
STRUCTURES = {
    "PvrdmaCaps": "device_caps", "PvrdmaRingPages": "ring_page_info",
    "PvrdmaSharedRegion": "device_shared_region", "PvrdmaRingState": "ring",
    "PvrdmaAsyncEvent": "eqe", "PvrdmaSge": "sge", "PvrdmaCqe": "cqe",
    "PvrdmaAddressVector": "av", "PvrdmaRecvWqe": "rq_wqe_hdr",
    "PvrdmaSendWqe": "sq_wqe_hdr", "PvrdmaPortAttr": "port_attr",
    "PvrdmaAddress": "ah_attr", "PvrdmaQpAttr": "qp_attr",
    "PvrdmaSrqAttr": "srq_attr",
}
CAPS = ("max_send_wr max_recv_wr max_send_sge max_recv_sge "
        "max_inline_data").split()

# Members of requests and responses that the driver names differently.
REQUEST_NAMES = {
    "response": ["hdr.response"], "cmd": ["hdr.cmd"],
    "doorbell_frame": ["create_uc.pfn64"],
    "query.port_num": ["query_port.port_num", "query_pkey.port_num"],
    "query.index": ["query_pkey.index"],
    "handle": ["create_pd.ctx_handle", "destroy_uc.ctx_handle",
               "query_qp.qp_handle", "query_srq.srq_handle",
               *(f"destroy_{kind}.{kind}_handle"
                 for kind in ("pd", "mr", "cq", "qp", "srq"))],
    **{f"create_qp.cap.{cap}": [f"create_qp.{cap}"] for cap in CAPS},
}
RESPONSE_PREFIXES = {
    "response": ["hdr.response"], "ack": ["hdr.ack"], "err": ["hdr.err"],
    "handle": ["create_uc_resp.ctx_handle", "create_pd_resp.pd_handle",
               "create_srq_resp.srqn"],
    "pkey": ["query_pkey_resp.pkey"], "port.": ["query_port_resp.attrs."],
    "qp_attr.": ["query_qp_resp.attrs."],
    "srq_attr.": ["query_srq_resp.attrs."],
    "create_mr.": ["create_mr_resp."], "create_cq.": ["create_cq_resp."],
    "create_qp.cap.": ["create_qp_resp_v2."],
    "create_qp.": ["create_qp_resp_v2."],
    "create_qp_old.cap.": ["create_qp_resp."],
    "create_qp_old.": ["create_qp_resp."],
}

# Our constants, without PVRDMA_: the first pattern that matches gives theirs.
CONSTANTS = {
    "ABI_VERSION": "VERSION", "ABI_QP_HANDLES": "QPHANDLE_VERSION",
    "DIRECTORY_ENTRIES": "PAGE_DIR_PAGE(~0) + 1",
    "DIRECTORY_MAX_PAGES": "PAGE_DIR_MAX_PAGES",
    "FAST_REG_MAX_PAGES": "MAX_FAST_REG_PAGES",
    "BAR_MSIX": "PCI_RESOURCE_MSIX", "BAR_REGISTERS": "PCI_RESOURCE_REG",
    "BAR_DOORBELLS": "PCI_RESOURCE_UAR", "VECTOR_COUNT": "MAX_INTERRUPTS",
    "VECTOR_EVENT": "INTR_VECTOR_ASYNC", "VECTOR_(.*)": r"INTR_VECTOR_\1",
    "REGISTER_SHARED_(.*)": r"REG_DSR\1", "REGISTER_MAC_(.).*": r"REG_MAC\1",
    "REGISTER_CONTROL": "REG_CTL", "REGISTER_ERROR": "REG_ERR",
    "REGISTER_CAUSE": "REG_ICR", "REGISTER_MASK": "REG_IMR",
    "REGISTER_(.*)": r"REG_\1", "CONTROL_(.*)": r"DEVICE_CTL_\1",
    "DOORBELL_(QP|CQ|SRQ)": r"UAR_\1_OFFSET",
    "DOORBELL_HANDLE": "UAR_HANDLE_MASK",
    "DOORBELL_CQ_ARM_SOLICITED": "UAR_CQ_ARM_SOL", "DOORBELL_(.*)": r"UAR_\1",
    "CAPS_MODE_ROCE": "DEVICE_MODE_ROCE",
    "CAPS_GID_ROCE_V2": "GID_TYPE_FLAG_ROCE_V2",
    "CAPS_PLAIN_ATOMICS": "ATOMIC_OP_COMP_SWAP | PVRDMA_ATOMIC_OP_FETCH_ADD",
    "CAPS_FAST_REG_AND_INVALIDATE":
        "BMME_FLAG_LOCAL_INV | PVRDMA_BMME_FLAG_REMOTE_INV"
        " | PVRDMA_BMME_FLAG_FAST_REG_WR",
    "ASYNC_(.*)": r"EVENT_\1", "WQE_FLAG_(.*)": r"SEND_\1",
    "WQE_(.*)": r"WR_\1", "RIGHT_(.*)": r"ACCESS_\1",
    "(?:CQE_FLAG|CQE|STATUS)_(.*)": r"WC_\1", "HEADER_(.*)": r"NETWORK_\1",
    "COMMAND_(.*)": r"CMD_\1", "RESPONSE_BIT": "CMD_FIRST_RESP",
    "TYPE_(.*)": r"QPT_\1", "STATE_(.*)": r"QPS_\1", "MASK_(.*)": r"QP_\1",
    "MTU_CODE_(.*)": r"MTU_\1", "LINK_(DOWN|ACTIVE)": r"PORT_\1",
    "LINK_(.*)": r"\1", "REGION_DMA": "MR_FLAG_DMA",
    "REGION_FAST_REG": "MR_FLAG_FRMR", "ADDRESS_HAS_GRH": "AH_GRH",
}
# PCI's, InfiniBand's and the verbs' own, which these headers do not name.
FROM_ELSEWHERE = re.compile(
    "ABI_H|ABI_COMMANDS_H|PCI_.*|PHYSICAL_.*|CAPS_SYS_IMAGE_GUID|SRQ_BASIC|"
    "SRQ_MASK_LIMIT|AV_(CLASS|LEVEL)_SHIFT|CQE_USER_WITH_INVALIDATE")


def members(tokens):
    """The dotted names of the scalars and arrays up to a closing brace."""
    names = []
    for token in tokens:
        if token.startswith("}"):
            prefix = token.strip("}; \n")
            return [f"{prefix}.{name}" if prefix else name for name in names]
        if token.endswith("{"):
            names += members(tokens)
            continue
        kind, name = re.match(r"\s*(\w+) (\w+)", token).groups()
        if not name.startswith("unused"):
            names += ([f"{name}.{inner}" for inner in fields(kind)]
                      if kind.startswith("Pvrdma") else [name])
    return names


def fields(structure):
    body = re.search(rf"struct {structure} {{(.*?)}} {structure};", OURS,
                     re.DOTALL)[1]
    return members(iter(re.findall(r"[^\s;{][^;{]*[;{]", body)))


def same_field(ours, our_field, theirs, their_field):
    return (f"offsetof({ours}, {our_field}) == "
            f"offsetof({theirs}, {their_field}) && "
            f"SIZE({ours}, {our_field}) == SIZE({theirs}, {their_field})")


def structure_checks():
    assert set(re.findall(r"typedef struct (\w+)", OURS)) == {
        *STRUCTURES, "PvrdmaRequest", "PvrdmaResponse", "PvrdmaQpCap",
        *(f"PvrdmaCreate{kind}" for kind in ("Mr", "Cq", "Srq", "Qp"))}
    for ours, name in STRUCTURES.items():
        theirs = f"struct pvrdma_{name}"
        yield f"sizeof({ours}) == sizeof({theirs})"
        for field in fields(ours):
            yield same_field(ours, field, theirs,
                             "pad" if field == "driver_features" else field)


def command_checks():
    request, response = "union pvrdma_cmd_req", "union pvrdma_cmd_resp"
    yield f"sizeof(PvrdmaRequest) == sizeof({request})"
    yield f"sizeof(PvrdmaResponse) == sizeof({response})"
    for field in fields("PvrdmaRequest"):
        for theirs in REQUEST_NAMES.get(field, [field]):
            yield same_field("PvrdmaRequest", field, request, theirs)
    for field in fields("PvrdmaResponse"):
        prefix = next(p for p in RESPONSE_PREFIXES if field.startswith(p))
        for theirs in RESPONSE_PREFIXES[prefix]:
            yield same_field("PvrdmaResponse", field, response,
                             theirs + field.removeprefix(prefix))


def constant_checks():
    for name in sorted(set(re.findall(r"\bPVRDMA_(\w+)", OURS))):
        if not FROM_ELSEWHERE.fullmatch(name):
            theirs = next(match.expand(replacement)
                          for pattern, replacement in CONSTANTS.items()
                          if (match := re.fullmatch(pattern, name)))
            yield f"(u32)PVRDMA_{name} == (u32)(PVRDMA_{theirs})"


def compile_checks(checks):
    source = PRELUDE + "".join(f'_Static_assert({check}, "{check}");\n'
                               for check in checks)
    return subprocess.run(
        ["cc", "-w", "-fsyntax-only", f"-I{TOP}", f"-I{image()}/driver",
         "-xc", "-"], input=source, text=True, capture_output=True)


@pytest.mark.parametrize("make_checks", [structure_checks, command_checks,
                                         constant_checks])
def test_matches_the_driver(make_checks):
    checks = list(make_checks())
    assert len(checks) > 100
    compiled = compile_checks(checks)
    assert compiled.returncode == 0, compiled.stderr


def test_a_wrong_offset_would_be_noticed():
    wrong = same_field("PvrdmaSge", "lkey", "struct pvrdma_sge", "length")
    assert "static assertion failed" in compile_checks([wrong]).stderr.lower()


def test_the_providers_parts_of_the_uverbs_commands():
    buffer = ("buf_addr", "buf_size")
    structures = {
        "KernelBuffer": {"create_cq": buffer, "create_srq": buffer},
        "KernelQpBuffers": {"create_qp": ("rbuf_addr", "sbuf_addr",
                                          "rbuf_size", "sbuf_size")},
        "KernelQpHandle": {"create_qp_resp": ("qpn", "qp_handle")},
        "KernelHandle": {f"{name}_resp": () for name in (
            "alloc_ucontext", "alloc_pd", "create_cq", "create_srq")}}
    checks = ["KERNEL_ABI_VERSION == PVRDMA_UVERBS_ABI_VERSION"]
    for ours, uses in structures.items():
        for name, names in uses.items():
            theirs = f"struct pvrdma_{name}"
            checks += [f"sizeof({ours}) == sizeof({theirs})",
                       *(same_field(ours, each, theirs, each)
                         for each in names)]
    compiled = compile_checks(checks)
    assert compiled.returncode == 0, compiled.stderr
