"""JSON Schema validation that fetches nothing and cannot hang on a pattern."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from upshift.checks.base import matches
from upshift.errors import HarnessError
from upshift.jsontext import Json, compact
from upshift.words import clip


@functools.lru_cache(maxsize=512)
def _validator(schema_text: str) -> Any:
    import jsonschema
    import referencing

    def pattern(_validator: Any, regex: str, instance: Any, _schema: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(instance, str) and not matches(regex, instance):
            yield jsonschema.ValidationError(f"{instance!r} does not match {regex!r}")

    # A nested `$schema` would switch back to the stock validator, so the dialect is chosen once, here.
    schema = json.loads(schema_text)
    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    schema.pop("$schema", None)
    extended = jsonschema.validators.extend(dialect, {"pattern": pattern})  # type: ignore[no-untyped-call]
    return extended(schema, registry=referencing.Registry())


def valid_schema(schema: Json) -> Json:
    """`schema`, or `ValueError`."""
    import jsonschema

    try:
        _validator(compact(schema)).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {clip(error.message)}") from None
    return schema


def violation(value: Any, schema: Json) -> str | None:
    """The first way in which `value` breaks `schema`. Raises `HarnessError` for a schema that cannot be used."""
    try:
        error = next(_validator(compact(schema)).iter_errors(value), None)
    except HarnessError:
        raise
    except Exception as problem:  # A malformed schema fails in whichever way its keyword does.
        raise HarnessError(f"a JSON Schema cannot be used ({clip(str(problem))}). Correct it.") from None
    return None if error is None else f"at {error.json_path}, {clip(error.message)}"
