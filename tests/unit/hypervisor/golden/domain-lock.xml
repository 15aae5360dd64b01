<domain type="qemu">
  <name>provisioner-lock</name>
  <title>A lock held by provisioner; it ends with its process</title>
  <description>boot pid:[1] 42</description>
  <memory unit="MiB">16</memory>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
  </os>
  <devices>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
  </devices>
</domain>
