---
- name: Install packages and pull images on every node
  hosts: all
  become: true
  gather_facts: false
  strategy: free
  roles:
    - node_image
  tasks:
    - name: Load the kernel's modules and settings, as a boot would # noqa: command-instead-of-module
      ansible.builtin.raw: systemctl restart systemd-modules-load systemd-sysctl
      changed_when: true
