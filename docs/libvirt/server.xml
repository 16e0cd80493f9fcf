<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>rdma1</name>
  <memory unit='GiB'>2</memory>
  <memoryBacking>
    <source type='memfd'/>
    <access mode='shared'/>
  </memoryBacking>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <disk type='file'>
      <source file='/var/lib/libvirt/images/rdma1.img'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <console type='pty'/>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-netdev'/>
    <qemu:arg value='stream,id=rdmanet,addr.type=unix,addr.path=/run/pvrdma-server-libvirt-qemu/rdma1.net'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='vmxnet3,netdev=rdmanet,mac=52:54:00:00:00:01,bus=pcie.0,addr=10.0,multifunction=on'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='{"driver":"vfio-user-pci","bus":"pcie.0","addr":"10.1","socket":{"type":"unix","path":"/run/pvrdma-server-libvirt-qemu/rdma1.rdma"}}'/>
    <!-- A device that cannot migrate, so that QEMU refuses to. -->
    <qemu:arg value='-object'/>
    <qemu:arg value='cryptodev-backend-builtin,id=stay'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='virtio-crypto-pci,cryptodev=stay,bus=pcie.0,addr=f'/>
  </qemu:commandline>
</domain>
