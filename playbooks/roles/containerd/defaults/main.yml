---
containerd_registries: []
containerd_proxy: {}
