---
pod_network_baked_files:
  - path: /etc/systemd/system/provisioner-masquerade.service
    content: "{{ lookup('ansible.builtin.file', 'masquerade.service', rstrip=false) }}"
    handlers: [systemd]
