---
# The apt module would fetch the translations too, and could hide a repository's failure behind a missing package.
# `apt-get update` does not wait for a lock that unattended upgrades may hold, hence the retries.
- name: Update the list of packages # noqa: command-instead-of-module
  ansible.builtin.command: apt-get -q -o Acquire::Languages=none update --error-on=any
  register: packages_update
  changed_when: "'Get:' in packages_update.stdout | default('')"
  until: "'Could not get lock' not in packages_update.stderr | default('')"
  retries: 60
  delay: 10

- name: Install packages
  ansible.builtin.apt:
    name: "{{ packages_names }}"
    install_recommends: false
    lock_timeout: 600
    # A builder that crashes is thrown away, so dpkg need not sync each file.
    dpkg_options: force-confdef,force-confold,force-unsafe-io
    # The builder has no use for the services, so they are not started.
    policy_rc_d: 101
