<disk type="file" device="disk">
  <driver name="qemu" type="qcow2"/>
  <source file="/images/a &lt;b&gt; &amp; c/node.qcow2"/>
  <backingStore/>
  <target dev="vdzz" bus="virtio"/>
  <serial>node-image</serial>
  <readonly/>
</disk>
