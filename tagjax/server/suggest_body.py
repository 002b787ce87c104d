"""Parsing the body of the suggest endpoint, which is a URL-encoded form or JSON.

The framework's own form parser would read an empty `text` as missing, and unescaped UTF-8, which
`curl -d` sends, as Latin-1.
"""

from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

from fastapi import HTTPException
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from tagjax.errors import TagjaxError
from tagjax.server.limits import MAX_FORM_FIELDS
from tagjax.server.schemas import SuggestRequest

_FORM, _JSON = "application/x-www-form-urlencoded", "application/json"
_METADATA_PREFIX = "metadata_"
_LIST_FIELDS = ("tags", "features")


def parse_suggest_body(content_type: str, body: bytes) -> SuggestRequest:
    """Parse and validate a request body.

    Args:
        content_type: the Content-Type header.
        body: UTF-8.

    Returns:
        The item and the options.

    Raises:
        HTTPException: the media type is unsupported.
        RequestValidationError: a field is invalid.
        TagjaxError: the form is not UTF-8, or has too many fields.
    """
    media_type = content_type.partition(";")[0].strip().lower()
    try:
        if media_type == _JSON:
            return SuggestRequest.model_validate_json(body)
        if media_type == _FORM or not body:
            return SuggestRequest.model_validate(_parse_form(body))
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None
    detail = f"Content-Type must be {_FORM} or {_JSON}, not {media_type!r:.80}."
    raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, detail)


def describe_suggest_body() -> dict[str, Any]:
    """Return the OpenAPI description of what `parse_suggest_body` accepts."""
    json_schema = SuggestRequest.model_json_schema()
    # A form has neither null nor nested objects.
    form_properties = {
        name: {"description": schema.get("description", "")} | schema.get("anyOf", [schema])[0]
        for name, schema in json_schema["properties"].items()
        if name != "metadata"
    }
    form_properties["tags"] = {"type": "string", "description": "Tags, separated by commas."}
    example = {"text": "How long should bread dough rise?"}
    content = {
        _JSON: {"schema": json_schema, "example": example},
        _FORM: {"schema": json_schema | {"properties": form_properties}, "example": example},
    }
    return {"requestBody": {"required": True, "content": content}}


def _parse_form(body: bytes) -> dict[str, Any]:
    if body.count(b"&") >= MAX_FORM_FIELDS:
        raise TagjaxError(f"The form exceeds the limit of {MAX_FORM_FIELDS:,} fields.")
    try:
        values_by_name = parse_qs(body.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise TagjaxError("The form is not valid UTF-8.") from None
    fields: dict[str, Any] = {}
    metadata = {}
    for name, values in values_by_name.items():
        if name.startswith(_METADATA_PREFIX):
            metadata[name.removeprefix(_METADATA_PREFIX)] = values[-1]
        else:
            fields[name] = values if name in _LIST_FIELDS and len(values) > 1 else values[-1]
    return fields | {"metadata": metadata}
