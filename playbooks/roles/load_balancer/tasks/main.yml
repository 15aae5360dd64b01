---
- name: Write the balancer's files
  file_set:
    files: "{{ settings + load_balancer_baked_files + load_balancer_configuration_files + enabled_units }}"
  vars:
    settings:
      - path: /etc/provisioner/balancer.env
        content: "{{ lookup('ansible.builtin.template', 'balancer.env.j2') }}"
      - path: /etc/provisioner/pki/ca.crt
        content: "{{ load_balancer_ca }}"
        handlers: [haproxy]
    enabled_units:
      - path: /etc/systemd/system/multi-user.target.wants/haproxy.service
        link: /usr/lib/systemd/system/haproxy.service
        handlers: [haproxy]
      - path: /etc/systemd/system/multi-user.target.wants/keepalived.service
        link: /usr/lib/systemd/system/keepalived.service
        handlers: [keepalived]
  notify: [systemd, haproxy, keepalived]
