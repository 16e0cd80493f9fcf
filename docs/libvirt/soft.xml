<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>rdma1</name>
  <memory unit='GiB'>2</memory>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/bin/qemu-pvrdma</emulator>
    <disk type='file'>
      <source file='/var/lib/libvirt/images/rdma1.img'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <interface type='bridge'>
      <source bridge='rdmabr0'/>
      <model type='vmxnet3'/>
      <address type='pci' bus='0' slot='0x10' function='0' multifunction='on'/>
    </interface>
    <console type='pty'/>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-device'/>
    <qemu:arg value='pvrdma,id=rdma0,bus=pcie.0,addr=10.1'/>
  </qemu:commandline>
</domain>
