---
- name: Load the masquerading rule if it has changed
  ansible.builtin.raw: systemctl restart provisioner-masquerade && rm /var/lib/provisioner/pending/masquerade
  listen: masquerade
  when: "'masquerade' in ansible_facts.pending_handlers"
  changed_when: true
