---
- name: Make each member's data from a backup
  hosts: control_plane:etcd
  become: true
  gather_facts: false
  tasks:
    - name: Unpack
      ansible.builtin.import_role:
        name: etcd_restore
        tasks_from: unpack
