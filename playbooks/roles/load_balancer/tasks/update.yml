---
- name: Write the balancer's configuration
  file_set:
    files: "{{ load_balancer_configuration_files }}"
  notify: [haproxy, keepalived]
