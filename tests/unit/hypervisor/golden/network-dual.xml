<network xmlns:dnsmasq="http://libvirt.org/schemas/network/dnsmasq/1.0">
  <name>provisioner.test1</name>
  <uuid>00000000-0000-0000-0000-000000000001</uuid>
  <metadata><provisioner:cluster version="1" uuid="00000000-0000-0000-0000-000000000001" name="test1" folder="/clusters/test1" owner="ana" created="2030-01-01T00:00:00+00:00" domain="k8s.internal" cidr="10.5.0.0/24" accel="kvm" kubernetes="1.34.3" pool="provisioner.test1" xmlns:provisioner="urn:kvm-cluster-provisioner"><provisioner:ipv6 cidr="fd00:1::/64" pods="fd9f:d782:99e7:100::/56" services="fd9f:d782:99e7:96::/112" /></provisioner:cluster></metadata>
  <forward mode="nat"><nat ipv6="yes"/></forward>
  <bridge name="k8s-0a050000" stp="off" delay="0"/>
  <mac address="52:54:0a:05:00:01"/>
  <domain name="test1.k8s.internal" localOnly="yes"/>
  <dns>
<host ip="10.5.0.2"><hostname>api.test1.k8s.internal</hostname></host>
<host ip="fd00:1::2"><hostname>api.test1.k8s.internal</hostname></host>
<host ip="10.5.0.10"><hostname>cp1.test1.k8s.internal</hostname></host>
<host ip="fd00:1::10"><hostname>cp1.test1.k8s.internal</hostname></host>
<host ip="10.5.0.11"><hostname>worker1.test1.k8s.internal</hostname></host>
<host ip="fd00:1::11"><hostname>worker1.test1.k8s.internal</hostname></host>
  </dns>
  <dnsmasq:options>
    <dnsmasq:option value="address=/apps.test1.k8s.internal/10.5.0.3"/>
    <dnsmasq:option value="address=/apps.test1.k8s.internal/fd00:1::3"/>
    <dnsmasq:option value="local=/apps.test1.k8s.internal/"/>
  </dnsmasq:options>
  <ip address="10.5.0.1" prefix="24"
      localPtr="yes"/>
  <ip family="ipv6" address="fd00:1::1" prefix="64" localPtr="yes"/>
</network>
