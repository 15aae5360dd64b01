---
- name: Install the kubelet and kubectl
  ansible.builtin.copy:
    src: "{{ kubelet_source }}/{{ item }}"
    dest: /usr/local/bin/{{ item }}
    remote_src: true
    mode: "0755"
  loop: [kubelet, kubectl]

- name: Make the folder for static pods
  ansible.builtin.file:
    path: /etc/kubernetes/manifests
    state: directory
    mode: "0755"

- name: Write the kubelet's files
  file_set:
    files: "{{ kubelet_baked_files }}"
  notify: [systemd, kubelet]
