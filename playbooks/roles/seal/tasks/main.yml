---
- name: Stop containerd
  ansible.builtin.systemd_service:
    name: containerd
    state: stopped

# The unarchive module fails if there is no archive, as after a bake without a mirror.
- name: Put the repository files back # noqa: command-instead-of-module
  ansible.builtin.command:
    cmd: tar -xPf /var/lib/provisioner-repositories.tar
    removes: /var/lib/provisioner-repositories.tar

- name: Restore the trust store
  ansible.builtin.import_role:
    name: builder
    tasks_from: undo

- name: Delete the builder's own files
  file_set:
    remove: "{{ seal_leftovers }}"
    files:
      # systemd makes a new ID at boot when this is empty.
      - path: /etc/machine-id
        content: ""

- name: Forget the builder's name
  ansible.builtin.lineinfile:
    path: /etc/hosts
    regexp: ^127\.0\.1\.1
    state: absent

# Ansible cannot get in after any of the first three commands, so they are one task, and the last.
# Where resolv.conf is a plain file, cloud-init adds a node's name server to it behind the builder's.
- name: Seal the image
  ansible.builtin.shell:
    cmd: |
      set -e
      rm -f /etc/ssh/ssh_host_* /etc/sudoers.d/90-cloud-init-users /etc/sudoers.d/provisioner-builder
      userdel --force {{ seal_user | quote }} 2>/dev/null
      rm -rf /home/{{ seal_user | quote }}
      [ -L /etc/resolv.conf ] || : >/etc/resolv.conf
      fstrim / || :
      sync
    removes: /home/{{ seal_user }}/.ssh
