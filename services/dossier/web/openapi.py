"""The OpenAPI document, and a /docs page that loads nothing from outside."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from dossier.api.errors import Problem
from dossier.api.events import EVENT_TYPES
from dossier.web.problems import MEDIA_TYPE

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Refused: 401 no valid key, 403 not allowed, 404 unknown, 409 already attached, 410 replaced, "
        "413 too large, 415 unsupported format, 422 invalid or unreadable, 429 busy (see `Retry-After`).",
        "content": _PROBLEM,
    },
    "5XX": {"description": "A dependency failed (502), is down (503) or took too long (504).", "content": _PROBLEM},
}


def add_documentation(app: FastAPI) -> None:
    generate = app.openapi

    def with_problem_and_events() -> dict[str, Any]:
        document = generate()
        schemas = document.setdefault("components", {}).setdefault("schemas", {})
        if "Problem" not in schemas or "ProgressEvent" not in schemas:
            models: list[type[BaseModel]] = [Problem, *EVENT_TYPES.values()]
            _, added = models_json_schema(
                [(model, "validation") for model in models],
                ref_template="#/components/schemas/{model}",
            )
            schemas.update(added["$defs"] | schemas)
        return document

    app.openapi = with_problem_and_events  # type: ignore[method-assign]
    app.mount("/docs/assets", StaticFiles(directory=str(files("fastapi_offline") / "static")))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="docs/assets/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},
        )
