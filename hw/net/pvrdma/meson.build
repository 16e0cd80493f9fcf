# SPDX-License-Identifier: GPL-2.0-or-later

pvrdma_isal = dependency('libisal', required: false)

# The portable part includes no QEMU header, but its trace points need osdep.h.
pvrdma_core = static_library('pvrdma', genh + files(
  'pvrdma_commands.c',
  'pvrdma_device.c',
  'pvrdma_doorbells.c',
  'pvrdma_events.c',
  'pvrdma_pages.c',
  'pvrdma_qp_commands.c',
  'pvrdma_queues.c',
  'pvrdma_registers.c',
  'pvrdma_ring.c',
  '../../rdma/rdma_cq.c',
  '../../rdma/rdma_device.c',
  '../../rdma/rdma_dma.c',
  '../../rdma/rdma_mr.c',
  '../../rdma/rdma_pd.c',
  '../../rdma/rdma_port.c',
  '../../rdma/rdma_qp.c',
  '../../rdma/rdma_srq.c',
  '../../rdma/rdma_stats.c',
  '../../rdma/rdma_table.c',
  '../../rdma/rdma_timer.c',
  '../../rdma/rdma_work.c',
  '../../rdma/soft/roce_icrc.c',
  '../../rdma/soft/roce_wire.c',
  '../../rdma/soft/soft_backend.c',
  '../../rdma/soft/soft_completer.c',
  '../../rdma/soft/soft_datagram.c',
  '../../rdma/soft/soft_link.c',
  '../../rdma/soft/soft_replies.c',
  '../../rdma/soft/soft_requester.c',
  '../../rdma/soft/soft_responder.c',
  '../../rdma/soft/soft_scheduler.c',
  ),
  c_args: ['-include', 'qemu/osdep.h', '-Werror'] +
          (pvrdma_isal.found() ? ['-DCONFIG_ISAL'] : []),
  dependencies: [glib, pvrdma_isal.found() ? pvrdma_isal : zlib],
  build_by_default: false)

system_ss.add(when: 'CONFIG_VMXNET3_PCI', if_true: [
  declare_dependency(link_with: pvrdma_core),
  files(
    'qemu/pvrdma_pci.c',
    'qemu/pvrdma_pci_batch.c',
    'qemu/pvrdma_pci_dma.c',
    'qemu/pvrdma_pci_link.c',
    'qemu/pvrdma_pci_poll.c',
  ),
])
