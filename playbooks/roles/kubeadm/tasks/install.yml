---
- name: Install kubeadm
  ansible.builtin.copy:
    src: "{{ kubeadm_source }}/kubeadm"
    dest: /usr/local/bin/kubeadm
    remote_src: true
    mode: "0755"

- name: Write kubeadm's unit and script
  file_set:
    files: "{{ kubeadm_baked_files }}"
  notify: systemd

- name: Ask kubeadm for its container images
  ansible.builtin.command:
    argv: [/usr/local/bin/kubeadm, config, images, list, "--kubernetes-version=v{{ kubeadm_version }}"]
  register: kubeadm_images
  changed_when: false
