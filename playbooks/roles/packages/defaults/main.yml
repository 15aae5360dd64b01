---
packages_masked_units: []
packages_mirror: ""
packages_repository_edits: []
