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
    <!-- The lines of the server's rdma1.args. -->
    <qemu:arg value='-netdev'/>
    <qemu:arg value='{"type":"stream","id":"net-rdma1","addr":{"type":"unix","path":"/run/pvrdma-server-libvirt-qemu/rdma1.net"}}'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='vmxnet3,netdev=net-rdma1,mac=52:54:00:00:00:01,bus=pcie.0,addr=10.0,multifunction=on'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='{"driver":"vfio-user-pci","id":"rdma-rdma1","bus":"pcie.0","addr":"10.1","x-msg-timeout":600000,"socket":{"type":"unix","path":"/run/pvrdma-server-libvirt-qemu/rdma1.rdma"}}'/>
    <qemu:arg value='-object'/>
    <qemu:arg value='memory-backend-ram,id=no-migration-rdma1,size=64K'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='ivshmem-plain,memdev=no-migration-rdma1,master=off,bus=pcie.0,addr=10.2'/>
    <qemu:arg value='-global'/>
    <qemu:arg value='ICH9-LPC.disable_s3=1'/>
  </qemu:commandline>
</domain>
