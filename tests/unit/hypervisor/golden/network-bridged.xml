<network>
  <name>provisioner.test1</name>
  <uuid>00000000-0000-0000-0000-000000000001</uuid>
  <metadata><provisioner:cluster version="1" uuid="00000000-0000-0000-0000-000000000001" name="test1" folder="/c/test1" owner="ana" created="2030-01-01T00:00:00+00:00" domain="k8s.internal" cidr="10.5.0.0/24" accel="kvm" kubernetes="1.34.3" pool="provisioner.test1" xmlns:provisioner="urn:kvm-cluster-provisioner"><provisioner:host uri="qemu:///system" /><provisioner:host uri="qemu+ssh://b.example/system" here="yes" /><provisioner:bridge name="br0" gateway="10.5.0.1" range="10.5.0.100-10.5.0.139" /></provisioner:cluster></metadata>
  <forward mode="bridge"/>
  <bridge name="br0"/>
</network>
