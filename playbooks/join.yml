---
- name: Join the other nodes
  hosts: "{{ joining | default('control_plane:workers') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Run kubeadm
      ansible.builtin.import_role:
        name: kubeadm
        tasks_from: run
