---
- name: Change the trusted CAs, and leave all other files alone
  hosts: all
  become: true
  gather_facts: false
  pre_tasks:
    - name: Read the node's variables
      ansible.builtin.import_tasks: tasks/read-variables.yml
  roles:
    - trust
