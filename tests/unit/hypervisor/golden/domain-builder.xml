<domain type="qemu">
  <name>builder</name>
  <uuid>00000000-0000-0000-0000-000000000002</uuid>
  <memory unit="bytes">2147483648</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <boot dev="hd"/>
  </os>
  <features>
    <acpi/>
    <apic/>
  </features>
  <cpu mode="custom" match="exact" check="none">
    <model fallback="forbid">Nehalem</model>
  </cpu>
  <clock offset="utc"/>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" discard="unmap"/>
      <source file="/p/cp1.qcow2"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <disk type="file" device="disk">
      <driver name="qemu" type="raw"/>
      <source file="/p/cp1.iso"/>
      <target dev="vdb" bus="virtio"/>
      <readonly/>
    </disk>
    <interface type="network">
      <source network="provisioner.test1"/>
      <mac address="52:54:0a:05:00:0a"/>
      <model type="virtio"/>
      <driver name="qemu"/>
      <rom enabled="no"/>
    </interface>
    <controller type="usb" model="none"/>
    <serial type="pty"/>
    <video>
      <model type="vga"/>
    </video>
    <rng model="virtio">
      <backend model="random">/dev/urandom</backend>
    </rng>
    <memballoon model="virtio" freePageReporting="on"/>
  </devices>
</domain>
