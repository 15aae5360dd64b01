# The cluster of docs/tutorial.md: one control-plane node, one worker, and traefik as the ingress controller.
name: demo
control_plane:
  count: 1
workers:
  count: 1
addons: [traefik]
