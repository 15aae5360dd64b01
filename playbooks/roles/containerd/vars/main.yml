---
containerd_baked_files:
  - path: /etc/systemd/system/containerd.service
    content: "{{ lookup('ansible.builtin.file', 'containerd.service', rstrip=false) }}"
    handlers: [systemd, containerd]
  - path: /etc/systemd/system/containerd.service.d/proxy.conf
    content: "{{ lookup('ansible.builtin.file', 'proxy.conf', rstrip=false) }}"
    handlers: [systemd, containerd]
  - path: /etc/systemd/system/multi-user.target.wants/containerd.service
    link: /etc/systemd/system/containerd.service

containerd_node_files:
  - path: /etc/provisioner/proxy.env
    secret: "{{ lookup('ansible.builtin.template', 'proxy.env.j2') if containerd_proxy else '' }}"
    handlers: [containerd]
  # Through this list the files of a mirror that is no longer wanted are deleted, and no file of the user's.
  - path: /etc/provisioner/registry-files
    content: "{% for file in containerd_registry_files %}{{ file.path }}\n{% endfor %}"
    index: true

# containerd reads these at each pull, so they need no handler.
containerd_registry_files: >-
  {%- set files = [] -%}
  {%- for registry in containerd_registries -%}
    {%- set folder = '/etc/containerd/certs.d/' ~ registry.name -%}
    {%- set hosts = lookup('ansible.builtin.template', 'hosts.toml.j2', template_vars={'registry': registry}) -%}
    {%- set _ = files.append({'path': folder ~ '/hosts.toml', 'secret': hosts}) -%}
    {%- if 'ca' in registry -%}
      {%- set _ = files.append({'path': folder ~ '/mirror-ca.pem', 'content': registry.ca}) -%}
    {%- endif -%}
  {%- endfor -%}
  {{ files }}
