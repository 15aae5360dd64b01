<network xmlns:dnsmasq="http://libvirt.org/schemas/network/dnsmasq/1.0">
  <name>provisioner.test1</name>
  <uuid>00000000-0000-0000-0000-000000000001</uuid>
  <metadata><provisioner:cluster version="1" uuid="00000000-0000-0000-0000-000000000001" name="test1" folder="/c/test1" owner="ana" created="2030-01-01T00:00:00+00:00" domain="k8s.internal" cidr="10.5.0.0/24" accel="kvm" kubernetes="1.34.3" pool="provisioner.test1" xmlns:provisioner="urn:kvm-cluster-provisioner" /></metadata>
  <forward mode="nat"/>
  <bridge name="k8s-0a050000" stp="off" delay="0"/>
  <mac address="52:54:0a:05:00:01"/>
  <domain name="test1.k8s.internal" localOnly="yes"/>
  <dns>
<host ip="10.5.0.2"><hostname>api.test1.k8s.internal</hostname></host>
<host ip="10.5.0.10"><hostname>cp1.test1.k8s.internal</hostname></host>
  </dns>
  <dnsmasq:options>
    <dnsmasq:option value="address=/apps.test1.k8s.internal/10.5.0.3"/>
    <dnsmasq:option value="local=/apps.test1.k8s.internal/"/>
  </dnsmasq:options>
  <ip address="10.5.0.1" prefix="24"
      localPtr="yes"/>
</network>
