"""Checks the options of the module file_set, and sends it to the node as a plain script.

The usual way sends Ansible's own library with it. Compiling that would take most of the node's time.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

MODULE = Path(__file__).parent.parent / "library/file_set.py"
KINDS = ("content", "secret", "link")
FILE_OPTIONS = {
    "path": {"type": "str", "required": True},
    "folder": {"type": "str", "default": "/"},
    "content": {"type": "str"},
    "secret": {"type": "str", "no_log": True},
    "link": {"type": "str"},
    "executable": {"type": "bool", "default": False},
    "index": {"type": "bool", "default": False},
    "handlers": {"type": "list", "elements": "str", "default": []},
}
OPTIONS = {
    "files": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": FILE_OPTIONS,
        "required_one_of": [KINDS],
        "mutually_exclusive": [KINDS],
    },
    "remove": {"type": "list", "elements": "str", "default": []},
}


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, options = self.validate_argument_spec(OPTIONS)
        request = json.dumps({**options, "check_mode": self._task.check_mode})
        python = self._templar.template((task_vars or {}).get("ansible_python_interpreter", "python3"))
        script = f"{MODULE.read_text()}\nanswer({request!r})\n"
        done = self._low_level_execute_command(f"{python} -IS -", in_data=script.encode())
        if done["rc"]:
            return {"failed": True, "msg": (done["stderr"] or done["stdout"]).strip().rpartition("\n")[2]}
        return dict(json.loads(done["stdout_lines"][-1]))
