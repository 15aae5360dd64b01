---
# They are not in the inventory itself, because they hold secrets, and a user's own roles could have the same names.
- name: Read the node's variables
  ansible.builtin.include_vars:
    file: "{{ node_variables | mandatory('an earlier release wrote this inventory: delete it, and deploy again') }}"
  no_log: true
