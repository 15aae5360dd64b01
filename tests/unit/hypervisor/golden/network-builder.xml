<network xmlns:dnsmasq="http://libvirt.org/schemas/network/dnsmasq/1.0">
  <name>builder</name>
  <uuid>00000000-0000-0000-0000-000000000003</uuid>
  <forward mode="nat"/>
  <bridge name="k8s-0a060000" stp="off" delay="0"/>
  <mac address="52:54:0a:06:00:01"/>
  <ip address="10.6.0.1" prefix="25"
      localPtr="no"/>
</network>
