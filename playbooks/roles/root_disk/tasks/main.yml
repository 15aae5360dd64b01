---
# cloud-init did this at the first boot, and has been turned off since.
- name: Find the root file system
  ansible.builtin.command: findmnt --noheadings --nofsroot --output SOURCE,FSTYPE /
  register: root_disk_mount
  changed_when: false
  check_mode: false

- name: Grow the root file system and its partition
  vars:
    device: "{{ root_disk_mount.stdout.split()[0] }}"
    type: "{{ root_disk_mount.stdout.split()[1] }}"
    # The root disk is a virtio disk, so its partitions have names such as /dev/vda1.
    partition: "{{ device | regex_findall('^(/dev/[a-z]+)([0-9]+)$') | flatten }}"
    commands:
      xfs: [xfs_growfs, /]
      btrfs: [btrfs, filesystem, resize, max, /]
  block:
    - name: Grow the root partition
      ansible.builtin.command:
        argv: "{{ ['growpart'] + partition }}"
      when: partition | length > 0
      register: root_disk_growth
      changed_when: root_disk_growth.rc == 0
      # Status 1 means that there is no room to grow into.
      failed_when: root_disk_growth.rc not in [0, 1]

    - name: Grow the root file system
      ansible.builtin.command:
        argv: "{{ commands.get(type, ['resize2fs', device]) }}"
      changed_when: root_disk_growth is changed
