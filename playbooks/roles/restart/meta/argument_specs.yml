---
argument_specs:
  main:
    short_description: Restart the kubelet and some of Kubernetes' own containers
    options: &settings
      restart_containers: {description: The names of containers in kube-system., type: list, elements: str}
  stop:
    short_description: Only stop them
    options: *settings
