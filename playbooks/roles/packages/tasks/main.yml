---
# Its later stages, which run while SSH is already up, rewrite the package sources on some images.
- name: Wait for cloud-init
  ansible.builtin.wait_for:
    path: /run/cloud-init/result.json
    timeout: 900

- name: Use the mirror
  ansible.builtin.import_tasks: mirror.yml
  when: packages_mirror | length > 0

- name: Install with the distribution's package manager
  ansible.builtin.include_tasks: "{{ packages_manager }}.yml"

# Nodes do not update themselves. A link to /dev/null is how systemd masks a unit.
- name: Mask unwanted services
  file_set:
    files: >-
      {{ dict.fromkeys(packages_masked_units, '/dev/null') | dict2items('path', 'link')
      | map('combine', {'folder': '/etc/systemd/system'}) }}
