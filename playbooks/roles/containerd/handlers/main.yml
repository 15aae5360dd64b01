---
# Containers keep running meanwhile.
- name: Restart containerd if its settings have changed
  ansible.builtin.raw: systemctl restart containerd && rm /var/lib/provisioner/pending/containerd
  listen: containerd
  when: "'containerd' in ansible_facts.pending_handlers"
  changed_when: true
