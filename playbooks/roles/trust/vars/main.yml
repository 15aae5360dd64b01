---
# A file is named by its content, so that no link in the trust store ever leads to another certificate.
trust_files: >-
  {%- set files = [] -%}
  {%- for pem in trust_certificates -%}
    {%- set path = trust_folder ~ '/provisioner-' ~ (pem | hash('sha256'))[:16] ~ '.crt' -%}
    {%- set _ = files.append({'path': path, 'content': pem, 'handlers': ['trust']}) -%}
  {%- endfor -%}
  {{ files }}
