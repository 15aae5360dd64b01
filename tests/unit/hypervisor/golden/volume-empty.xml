<volume>
  <name>cp1-1.qcow2</name>
  <capacity unit="bytes">1073741824</capacity>
  <allocation>0</allocation>
  <target>
    <format type="qcow2"/>
    <compat>1.1</compat>
    <permissions>
      <mode>0600</mode>
    </permissions>
  </target>
</volume>
