---
emulation_go_environment: {}
emulation_lingering_users: []
