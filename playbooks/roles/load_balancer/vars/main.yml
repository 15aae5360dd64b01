---
load_balancer_baked_files:
  - path: /usr/local/sbin/provisioner-check-balancer
    content: "{{ lookup('ansible.builtin.file', 'check-balancer.sh', rstrip=false) }}"
    executable: true
  - path: /etc/systemd/system/haproxy.service.d/restart.conf
    content: "{{ lookup('ansible.builtin.file', 'restart.conf', rstrip=false) }}"
    handlers: [systemd]
  - path: /etc/systemd/system/keepalived.service.d/restart.conf
    content: "{{ lookup('ansible.builtin.file', 'restart.conf', rstrip=false) }}"
    handlers: [systemd]

load_balancer_configuration_files:
  - path: /etc/haproxy/haproxy.cfg
    content: "{{ lookup('ansible.builtin.template', 'haproxy.cfg.j2') }}"
    handlers: [haproxy]
  - path: /etc/keepalived/keepalived.conf
    content: "{{ lookup('ansible.builtin.template', 'keepalived.conf.j2') }}"
    handlers: [keepalived]
