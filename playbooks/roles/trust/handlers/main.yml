---
# containerd reads the trust store only once. Containers keep running while it restarts.
- name: Rebuild the trust store if a CA has changed
  ansible.builtin.raw: >-
    {{ trust_command }} && { ! systemctl --quiet is-active containerd || systemctl restart containerd; }
    && rm /var/lib/provisioner/pending/trust
  listen: trust
  when: "'trust' in ansible_facts.pending_handlers"
  changed_when: true
