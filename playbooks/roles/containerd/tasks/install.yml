---
- name: Install containerd
  ansible.builtin.unarchive:
    src: "{{ containerd_source }}/containerd.tar.gz"
    dest: /usr/local
    remote_src: true
    extra_opts: [--no-same-owner]
    creates: /usr/local/bin/containerd

- name: Install runc
  ansible.builtin.copy:
    src: "{{ containerd_source }}/runc"
    dest: /usr/local/sbin/runc
    remote_src: true
    mode: "0755"

- name: Write containerd's files
  file_set:
    files: "{{ [config] + containerd_node_files + containerd_registry_files + containerd_baked_files }}"
  vars:
    config:
      path: /etc/containerd/config.toml
      content: "{{ lookup('ansible.builtin.template', 'config.toml.j2') }}"
      handlers: [containerd]
  notify: [systemd, containerd]
