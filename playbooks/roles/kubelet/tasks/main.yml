---
- name: Write the kubelet's files
  file_set:
    files: "{{ kubelet_baked_files + ([standalone] if kubelet_standalone else []) }}"
  vars:
    standalone:
      path: /etc/systemd/system/kubelet.service.d/standalone.conf
      content: "{{ lookup('ansible.builtin.file', 'standalone.conf', rstrip=false) }}"
      handlers: [systemd, kubelet]
  when: kubelet_standalone or not base_image_is_fresh
  notify: [systemd, kubelet]
