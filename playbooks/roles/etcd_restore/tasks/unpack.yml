---
- name: Unpack the backup
  ansible.builtin.script:
    cmd: >-
      unpack.sh {{ [etcd_restore_folder, inventory_hostname, ansible_host, etcd_restore_members,
      etcd_restore_token, etcd_restore_bump] | map('quote') | join(' ') }}
