---
# A kubelet that is not running yet is left for kubeadm to start.
- name: Restart the kubelet if its unit has changed
  ansible.builtin.raw: systemctl try-restart kubelet && rm /var/lib/provisioner/pending/kubelet
  listen: kubelet
  when: "'kubelet' in ansible_facts.pending_handlers"
  changed_when: true
