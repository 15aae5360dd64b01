---
- name: Forget the cluster's CAs
  ansible.builtin.shell:
    cmd: xargs rm </etc/provisioner/trusted-cas && {{ trust_command }} && rm /etc/provisioner/trusted-cas
    removes: /etc/provisioner/trusted-cas
  when: trust_certificates | length > 0
