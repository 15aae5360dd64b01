<pool type="dir">
  <name>provisioner.test1</name>
  <uuid>00000000-0000-0000-0000-000000000004</uuid>
  <target>
    <path>/images/a &lt;b&gt; &amp; c/test1</path>
    <permissions>
      <mode>0711</mode>
    </permissions>
  </target>
</pool>
