---
argument_specs:
  main:
    short_description: haproxy in front of the API servers, and keepalived to hold their address
    options: &settings
      load_balancer_name: {description: What haproxy answers when it is asked for its name., type: str, required: true}
      load_balancer_address: {description: This node's own address., type: str, required: true}
      load_balancer_virtual_addresses:
        description: The addresses that one of the balancers holds at a time.
        type: list
        elements: str
        required: true
      load_balancer_virtual_addresses6:
        description: The IPv6 addresses that move with them, in a dual-stack cluster.
        type: list
        elements: str
      load_balancer_servers: {description: The address of each API server by name., type: dict, required: true}
      load_balancer_ca: {description: The certificate that API servers are verified with., type: str, required: true}
      load_balancer_router_id: {description: The number of the VRRP router., type: int, required: true}
      load_balancer_gateway: {description: Where VRRP adverts go if there is no peer., type: str, required: true}
      load_balancer_peers: {description: The addresses of the other balancers., type: list, elements: str}
      load_balancer_ingress_ports: {description: Pairs of a port and the NodePort behind it., type: list, elements: list}
      load_balancer_interface: {description: The interface that gets the virtual addresses., type: str}
      load_balancer_api_port: {description: The port on which haproxy serves the API., type: int}
      load_balancer_server_port: {description: The API servers' own port., type: int}
      load_balancer_name_port: {description: The port on which haproxy tells its name., type: int}
      load_balancer_check_interval: {description: Seconds between health checks., type: int}
      load_balancer_check_timeout: {description: Seconds that an API server has to answer one., type: int}
      load_balancer_advert_interval: {description: Seconds between VRRP adverts., type: int}
  update:
    short_description: Only haproxy.cfg and keepalived.conf, which name the other nodes
    options: *settings
