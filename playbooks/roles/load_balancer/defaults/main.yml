---
load_balancer_peers: []
load_balancer_ingress_ports: []
load_balancer_interface: eth0
load_balancer_api_port: 8443
load_balancer_server_port: 6443
load_balancer_name_port: 8444
load_balancer_check_interval: 2
load_balancer_check_timeout: 15
load_balancer_advert_interval: 1
