---
- name: Write containerd's files
  file_set:
    files: "{{ containerd_node_files + containerd_registry_files + containerd_baked_files }}"
  notify: [systemd, containerd]
