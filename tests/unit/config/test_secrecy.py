"""The scrubber, and a secret planted wherever a cluster file takes text."""

import base64
import json

import pytest

import provisioner
from provisioner.secrecy import MASK, scrub, secrets_in

BODY = "MHcCAQEEIsesame"
KEY = f"-----BEGIN EC PRIVATE KEY-----\n{BODY}\n-----END EC PRIVATE KEY-----"


@pytest.mark.parametrize(
    "text",
    [
        f"before {KEY} after",
        KEY[:-20],
        KEY[20:],
        "join with abcdef.sesame0123456789 now",
        "Authorization: Bearer sesame123456",
        "eyJhbGciOiJF.eyJzdWIiOiJ4.sesame",
        "https://ana:sesame@proxy.test/",
        "https://ana@corp.example:sesame@proxy.test/",
        "http://ana:1234/sesame@proxy.example.com:3128",
        "https://sesame@git.example.com/a.yml",
        "https://a.test/x?X-Amz-Signature=sesame&b=1",
        "nats://ana:open@one,nats://ana:sesame@two",
        "--db-password=sesame",
        '{"apiKey": "open sesame"}',
        '{\\"token\\":\\"sesame\\"}',
        "- name: AWS_SECRET\n  value: open sesame",
        '"name": "oidc-client-secret",\n  "value": "sesame"',
    ],
)
def test_a_secret_is_removed(text):
    assert "sesame" not in scrub(text)
    assert MASK in scrub(text)


def test_a_key_in_base64_is_removed():
    assert scrub(f"data: {base64.b64encode(KEY.encode()).decode()}") == f"data: {MASK}"


@pytest.mark.parametrize(
    "text",
    [
        "Error: unknown flag: --nope",
        "open /etc/kubernetes/pki/sa.key: no such file or directory",
        "kube-apiserver-cp1.17f3a9c2b4d5e6f7",
        "https://192.168.150.2:8443/readyz",
        "cannot get a token: connection refused",
        "oci://ghcr.io/team/chart@sha256:0123",
        "qemu+ssh://ana@host.example.com/system?keyfile=/home/ana/.ssh/lab",
        "https://files.example.com:8443/app@release.next/a.yml?design=1",
    ],
)
def test_a_cause_stays(text):
    assert scrub(text) == text


def test_a_known_secret_is_hidden_in_any_sentence():
    assert scrub("no such user s3s%40me or s3s@me", ["s3s%40me"]) == f"no such user {MASK} or {MASK}"


def test_a_known_secret_is_hidden_whole_after_a_pattern_has_cut_it():
    error = provisioner.GuestError("refused password=open;sesame today")
    error.hide({"open;sesame"})
    assert str(error) == f"refused password={MASK} today"


def test_ordinary_words_in_and_beside_secrets_stay_in_names_and_paths():
    known = secrets_in({"adminPassword": "admin", "secretStore": {"namespace": "kube-system", "port": 6443}})
    text = "/home/admin/pki/admin.crt of kubernetes-admin, in kube-system on 6443"
    assert (scrub(text, known), scrub("admin is wrong", known)) == (text, f"{MASK} is wrong")


def shown_for(file, content):
    """All that the library would show of the file, whether or not it is refused."""
    try:
        spec = file.load(content)
    except provisioner.ConfigError as error:
        return f"{error}\n{error!r}"
    return "\n".join([json.dumps(spec.to_json()), spec.to_yaml(secrets=False), repr(spec), *spec.warnings])


def planted(schema, definitions, secret):
    """For each field that takes text, a document with the secret in that field."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def within(part):
        return planted(part, definitions, secret) if isinstance(part, dict) else [secret] * bool(part)

    if "string" in schema.get("type", ()) or "enum" in schema:
        yield secret
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from within(option)
    yield from ([value] for value in within(schema.get("items")))
    for key, part in schema.get("properties", {}).items():
        yield from ({key: value} for value in within(part))
    if schema.get("type") == "object":
        yield from ({"a.test": value} for value in within(schema.get("additionalProperties")))
        yield {secret: "a"}
        yield {"misspelt": secret}


@pytest.mark.parametrize(
    "secret",
    [
        "https://ana:sesame@a.example.com/x",
        "http://ana@corp.example:sesame@a.example.com:3128",
        "https://a.example.com/x.qcow2?token=sesame",
        "--password=sesame",
        KEY,
    ],
    ids=["login", "user-with-at", "query", "flag", "key"],
)
def test_a_secret_in_any_text_field_of_the_schema_is_never_shown(file, secret):
    schema = provisioner.json_schema()
    documents = {json.dumps({"name": "a"} | each) for each in planted(schema, schema["$defs"], secret)}
    assert len(documents) > 80
    assert [each for each in sorted(documents) if "sesame" in shown_for(file, each).lower()] == []


VALUES = "addons: [{preset: traefik, values: {%s}}]"
MIRROR = "registry_mirrors: {quay.io: {url: 'https://h.example.com', username: robot$ci, %s}}"


@pytest.mark.parametrize(
    "lines",
    [
        f"os: {{image: 'https://ana:sesame@a.test/x?token=sesame', like: debian-13, sha256: {'a' * 64}}}",
        "kubeadm: {ClusterConfiguration: {apiServer: {extraEnvs: [{name: AWS_SECRET_KEY, value: sesame}]}}}",
        "kubeadm: {ClusterConfiguration: {apiServer: {extraArgs: {oidc-client-secret: sesame}}}}",
        "proxy: {https: 'http://ana:1234/sesame@proxy.example.com:3128'}",
        "http_proxy: http://ana:sesame@proxy.example.com:3128",
        *(VALUES % pair for pair in ("secretUrl: 'https://a.test/sesame'", "secretConfig: {dsn: sesame}")),
        *(VALUES % pair for pair in ("credentialsFile: 'id = sesame'", "db: 'pg://app:open <sesame@db/app'")),
        *(MIRROR % pair for pair in ("pass: sesame", "pwd: sesame", "pw: sesame", "password: [sesame]")),
        *(MIRROR % f"password: {sign}sesame " for sign in "!*"),
    ],
)
def test_a_secret_as_people_write_and_miswrite_it_is_never_shown(file, lines):
    assert "sesame" not in shown_for(file, f"name: a\n{lines}")


def test_a_long_value_that_nearly_looks_like_a_secret_is_shown_whole(file):
    value = "?" + "key" * 300_000
    spec = file.load_with(f"addons: [{{preset: traefik, values: {{a: '{value}'}}}}]")
    assert spec.to_json()["addons"][0]["values"] == {"a": value}
