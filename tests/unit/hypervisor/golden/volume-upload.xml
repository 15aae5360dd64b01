<volume>
  <name>cp1.iso</name>
  <capacity unit="bytes">0</capacity>
  <allocation>0</allocation>
  <target>
    <format type="raw"/>
    <permissions>
      <mode>0600</mode>
    </permissions>
  </target>
</volume>
