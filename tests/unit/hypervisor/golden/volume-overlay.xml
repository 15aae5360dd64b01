<volume>
  <name>cp1.qcow2</name>
  <capacity unit="bytes">21474836480</capacity>
  <allocation>0</allocation>
  <target>
    <format type="qcow2"/>
    <compat>1.1</compat>
    <permissions>
      <mode>0600</mode>
    </permissions>
  </target>
  <backingStore>
    <path>/images/a &lt;b&gt; &amp; c/node.qcow2</path>
    <format type="qcow2"/>
  </backingStore>
</volume>
