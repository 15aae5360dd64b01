---
- name: Make the folders for CNI
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: [/opt/cni/bin, /etc/cni/net.d]

- name: Install the CNI plugins
  ansible.builtin.unarchive:
    src: "{{ pod_network_source }}/cni-plugins.tgz"
    dest: /opt/cni/bin
    remote_src: true
    extra_opts: [--no-same-owner]
    creates: /opt/cni/bin/ptp

- name: Write the unit that masquerades
  file_set:
    files: "{{ pod_network_baked_files }}"
  notify: systemd
