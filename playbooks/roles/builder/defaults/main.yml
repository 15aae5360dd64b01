---
builder_proxy: {}
