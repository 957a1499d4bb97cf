"""A stored matrix as text that a person can read, edit and send again."""

import io
import json
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from orchestrator.plan.addresses import MASK, masked_matrix

# The YAML writer takes about a second for each 100,000.
_MOST_AS_YAML_CHARS = 20_000


def matrix_text(matrix: Mapping[str, Any]) -> str:
    shown = masked_matrix(matrix)
    # A local run's command has had its variables filled in, and any of them may be a credential.
    if shown["agent"].get("command"):
        shown["agent"]["command"] = MASK
    if len(as_json := json.dumps(shown, indent=2, ensure_ascii=False)) > _MOST_AS_YAML_CHARS:
        return as_json
    text, writer = io.StringIO(), YAML(typ="safe", pure=True)
    writer.sort_base_mapping_type_on_output, writer.width = False, 100  # type: ignore[assignment]
    writer.dump(json.loads(as_json), text)
    return text.getvalue()
