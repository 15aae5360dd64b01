---
# The systemd module takes several times as long, and the control plane is down meanwhile.
- name: Start the kubelet # noqa: command-instead-of-module
  ansible.builtin.command: systemctl start kubelet
  changed_when: true
