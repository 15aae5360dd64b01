---
- name: Start etcd on VMs of its own
  hosts: etcd
  become: true
  gather_facts: false
  tasks:
    - name: Run kubeadm
      ansible.builtin.import_role:
        name: kubeadm
        tasks_from: run
