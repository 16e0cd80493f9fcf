<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>rdma2</name>
  <memory unit='GiB'>2</memory>
  <memoryBacking>
    <source type='memfd'/>
    <access mode='shared'/>
  </memoryBacking>
  <memtune>
    <hard_limit unit='GiB'>6</hard_limit>
  </memtune>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/bin/qemu-pvrdma</emulator>
    <disk type='file'>
      <source file='/var/lib/libvirt/images/rdma2.img'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <interface type='ethernet'>
      <target dev='tap0' managed='no'/>
      <model type='vmxnet3'/>
      <address type='pci' bus='0' slot='0x10' function='0' multifunction='on'/>
    </interface>
    <console type='pty'/>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-chardev'/>
    <qemu:arg value='socket,id=mux,path=/run/rdmacm-mux-rxe0-1'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='pvrdma,id=rdma0,bus=pcie.0,addr=10.1,ibdev=rxe0,mad-chardev=mux,gid-prefixes=192.0.2.0/25'/>
  </qemu:commandline>
</domain>
