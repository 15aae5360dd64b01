"""Files for the tests to write."""

NOT_YAML = {
    "syntax": ("- a\n b: [", "line 2: is not valid YAML"),
    "tab": ("- a:\n\tb: 1", "line 2: has a tab"),
    "binary": ("- a\n- \0", "line 2: has a character that is not text"),
    "deep": ("[" * 600 + "]" * 600, "is nested too deeply"),
}
# As `kubectl get crd -o yaml` writes it.
LIST_OF_DEFINITIONS = """\
apiVersion: v1
kind: List
items:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {plural: widgets, kind: Widget}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
