---
# The packages enable both. A node that is a balancer enables them again.
- name: Turn off haproxy and keepalived
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: false
  loop: [haproxy, keepalived]

- name: Write the balancer's drop-ins and script
  file_set:
    files: "{{ load_balancer_baked_files }}"
  notify: systemd
