---
# This removes the login that Ansible uses, so it comes last. The script module would not do: it opens a
# terminal, whose closing ends the connection once the user is gone, and then connects again to tidy up.
- name: Seal the image
  ansible.builtin.command:
    argv: [sh, -c, "{{ lookup('ansible.builtin.file', 'seal.sh') }}", seal.sh, "{{ seal_user }}"]
    expand_argument_vars: false
    removes: /home/{{ seal_user }}/.ssh
