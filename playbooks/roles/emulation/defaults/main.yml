---
emulation_go_environment: {}
emulation_lingering_users: []
emulation_finalize_kubelet: false
