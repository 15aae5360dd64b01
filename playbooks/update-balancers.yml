---
- name: Tell running balancers about the other nodes, and leave all other files alone
  hosts: control_plane:load_balancers
  become: true
  gather_facts: false
  pre_tasks:
    - name: Read the node's variables
      ansible.builtin.import_tasks: tasks/read-variables.yml
  tasks:
    - name: Update the balancers
      ansible.builtin.import_role:
        name: load_balancer
        tasks_from: update
