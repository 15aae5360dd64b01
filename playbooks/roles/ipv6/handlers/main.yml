---
- name: Turn on IPv6 forwarding
  ansible.builtin.raw: systemctl restart systemd-sysctl && rm /var/lib/provisioner/pending/forwarding
  listen: forwarding
  when: "'forwarding' in ansible_facts.pending_handlers"
  changed_when: true
