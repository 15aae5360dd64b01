---
argument_specs:
  main:
    short_description: All that a node gets only because its CPU is emulated
    description:
      - The values come from provisioner/plan/tuning.py.
      - This role uses the handlers of the roles containerd and kubelet, so they must be in the same play.
    options:
      emulation_timer_slack: {description: How late a timer may fire., type: str, required: true}
      emulation_time_slice_ns: {description: How long a process runs before another may., type: int, required: true}
      emulation_go_environment: {description: Variables for the Go programs., type: dict}
      emulation_lingering_users: {description: Users whose service manager keeps running., type: list, elements: str}
