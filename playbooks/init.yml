---
- name: Start the control plane
  hosts: control_plane
  become: true
  gather_facts: false
  tasks:
    - name: Run kubeadm
      ansible.builtin.import_role:
        name: kubeadm
        tasks_from: run
