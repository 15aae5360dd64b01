<domainsnapshot>
  <name>provisioner.clean</name>
  <description>{&#34;version&#34;: 1, &#34;id&#34;: &#34;0f&#34;, &#34;created&#34;: &#34;2030-01-01T00:00:00+00:00&#34;, &#34;members&#34;: [&#34;cp1&#34;, &#34;worker1&#34;]}</description>
</domainsnapshot>
