---
- name: Reload haproxy if its files have changed
  ansible.builtin.raw: systemctl reload-or-restart haproxy && rm /var/lib/provisioner/pending/haproxy
  listen: haproxy
  when: "'haproxy' in ansible_facts.pending_handlers"
  changed_when: true

- name: Reload keepalived if its files have changed
  ansible.builtin.raw: systemctl reload-or-restart keepalived && rm /var/lib/provisioner/pending/keepalived
  listen: keepalived
  when: "'keepalived' in ansible_facts.pending_handlers"
  changed_when: true
