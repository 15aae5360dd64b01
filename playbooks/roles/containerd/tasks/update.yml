---
- name: Write containerd's mirrors and proxy
  file_set:
    files: "{{ containerd_node_files + containerd_registry_files }}"
  notify: containerd
