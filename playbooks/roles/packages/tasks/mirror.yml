---
- name: Find the repository files
  ansible.builtin.find:
    paths: ["/etc/{{ 'apt' if packages_manager == 'apt' else 'yum.repos.d' }}"]
    patterns: ["*.list", "*.sources", "*.repo"]
    recurse: true
  register: packages_repositories

# The role `seal` puts them back. ansible-core has no module that makes an archive.
- name: Save the repository files # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['tar', '-cPf', '/var/lib/provisioner-repositories.tar'] + packages_repositories.files | map(attribute='path') }}"
    creates: /var/lib/provisioner-repositories.tar
  register: packages_saved

# One sed makes all the edits, where `replace` would take a call for each edit of each file.
- name: Point the repositories at the mirror # noqa: no-handler
  ansible.builtin.command:
    argv: "{{ ['sed', '-i', '-E', '-f', '-'] + packages_repositories.files | map(attribute='path') }}"
    stdin: "{{ lookup('ansible.builtin.template', 'mirror.sed.j2') }}"
  when: packages_saved is changed
  changed_when: true
