---
- name: Put the backup's data in place
  ansible.builtin.shell:
    cmd: |
      set -e
      cd {{ etcd_restore_folder | quote }}
      if [ -d member ]; then rm -rf before-restore; mv member before-restore; fi
      mv restored/member member
      rmdir restored
      sync
    removes: "{{ etcd_restore_folder }}/restored/member"
