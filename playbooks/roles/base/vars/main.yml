---
base_baked_files:
  - path: /etc/systemd/system.conf.d/provisioner.conf
    content: "{{ lookup('ansible.builtin.file', 'shutdown.conf', rstrip=false) }}"
    handlers: [systemd]
  - path: /etc/sysctl.d/90-provisioner-addresses.conf
    content: "{{ lookup('ansible.builtin.file', 'addresses.conf', rstrip=false) }}"
