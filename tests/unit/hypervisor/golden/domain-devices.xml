<domain type="kvm">
  <name>test1.cp1</name>
  <uuid>00000000-0000-0000-0000-000000000002</uuid>
  <metadata><provisioner:cluster version="1" uuid="00000000-0000-0000-0000-000000000001" name="test1" folder="/c/test1" owner="ana" created="2030-01-01T00:00:00+00:00" domain="k8s.internal" cidr="10.5.0.0/24" accel="kvm" kubernetes="1.34.3" pool="provisioner.test1" xmlns:provisioner="urn:kvm-cluster-provisioner"><provisioner:node name="cp1" role="control-plane" slot="0" image="0123456789abcdef" zone="a" disk="21474836480" kubernetes="1.33.4" provisioned="yes" /></provisioner:cluster></metadata>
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
  <cpu mode="host-passthrough"/>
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
    <hostdev mode="subsystem" type="pci" managed="yes">
      <source>
        <address domain="0x0000" bus="0x01" slot="0x00" function="0x0"/>
      </source>
    </hostdev>
    <hostdev mode="subsystem" type="pci" managed="yes">
      <source>
        <address domain="0x0000" bus="0x01" slot="0x00" function="0x1"/>
      </source>
    </hostdev>
    <hostdev mode="subsystem" type="pci" managed="yes">
      <source>
        <address domain="0x10000" bus="0xaf" slot="0x1f" function="0x7"/>
      </source>
    </hostdev>
    <memballoon model="none"/>
  </devices>
</domain>
