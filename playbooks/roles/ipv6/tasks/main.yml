---
# The node's addresses and routes are static, so it loses nothing by ignoring router advertisements.
- name: Forward the pods' IPv6 packets
  file_set:
    files:
      - path: /etc/sysctl.d/90-kubernetes-ipv6.conf
        content: |
          net.ipv6.conf.all.forwarding = 1
        handlers: [forwarding]
  notify: forwarding
