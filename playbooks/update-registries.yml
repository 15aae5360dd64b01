---
- name: Change containerd's mirrors and proxy, and leave all other files alone
  hosts: control_plane:workers:etcd
  become: true
  gather_facts: false
  pre_tasks:
    - name: Read the node's variables
      ansible.builtin.import_tasks: tasks/read-variables.yml
  tasks:
    - name: Update the mirrors and the proxy
      ansible.builtin.import_role:
        name: containerd
        tasks_from: update
