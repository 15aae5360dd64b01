---
trust_certificates: []
