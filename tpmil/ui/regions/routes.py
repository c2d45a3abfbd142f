"""The routes by which the browser reads and changes a slide's regions."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tpmil.annotations.annotation import class_name
from tpmil.annotations.files import MAX_BYTES, parse_annotations
from tpmil.annotations.patches import misplaced
from tpmil.errors import TPMILError, explain
from tpmil.pipeline.annotations import scan_of, skipped_note
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.comparison_layer import comparison_layer
from tpmil.ui.regions import changes, figures
from tpmil.ui.regions.listing import listing, model_classes, visible_regions
from tpmil.ui.server.payload import layer_payload
from tpmil.ui.server.routes import json_response, requested_task
from tpmil.ui.server.served import open_for_viewing

_MAX_CHANGE_BYTES = 8 * 10**6  # An outline of 400,000 corners.


def _change(task: SlideTask, body: bytes, _: Request) -> dict[str, Any]:
    """Make a change, and answer with all the slide's regions."""
    try:
        sent = json.loads(body)
        known, reader = set(sent["known"]), str(sent.get("author", ""))
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise TPMILError("The message about regions is damaged.") from error
    return vars(changes.apply(task, sent)) | {"regions": listing(task, known, reader)}


def _read_file(task: SlideTask, body: bytes, request: Request) -> dict[str, Any]:
    """Say what a file of annotations holds. Nothing is saved until a change imports it."""
    name, known = unquote(request.headers.get("x-name", "The file")), model_classes(task.model)
    contents = parse_annotations(name, body, scan_of(open_for_viewing(task), task.record))
    note = skipped_note(contents.skipped) if contents.skipped else ""
    if not contents.annotations:
        raise TPMILError(f"{name} has no regions. {note}".strip())
    regions = [replace(each, name=class_name(each.name, known)) for each in contents.annotations]
    classes = Counter(each.name for each in regions).most_common()
    analysis, doubt = task.analysis(), ""
    if analysis and analysis.grid and misplaced(regions, analysis.grid):
        doubt = f"{name} may belong to another slide: most of what it marks is not on this tissue."
    upload = changes.hold_upload(task, regions)
    return {"upload": upload, "classes": classes, "note": note, "doubt": doubt}


def _card(request: Request) -> Response:
    task = requested_task(request)
    regions, slide = visible_regions(task), open_for_viewing(task)
    for region in regions:
        if region.number == request.path_params["number"]:
            return json_response(figures.card(task, region, regions, slide.mpp if slide else None))
    raise HTTPException(404)


def _comparison(request: Request) -> Response:
    task = requested_task(request)
    analysis = task.analysis()
    if analysis is None or analysis.grid is None or not analysis.prototypes:
        raise HTTPException(404)
    layer = comparison_layer(analysis, task.model, visible_regions(task))
    return json_response(layer_payload(layer))


def _posted(
    handle: Callable[[SlideTask, bytes, Request], dict[str, Any]],
) -> Callable[[Request], Awaitable[Response]]:
    """Geometry takes a while, and must not hold up the tiles."""

    async def endpoint(request: Request) -> Response:
        task, body = requested_task(request), await request.body()
        try:
            return json_response(await run_in_threadpool(handle, task, body, request))
        except (TPMILError, OSError) as error:
            may_pass = isinstance(error, changes.NotSaved | OSError)
            return json_response({"problem": explain(error)}, 503 if may_pass else 422)

    return endpoint


_PATH = "/api/{key}/regions"
ROUTES = [
    Route(_PATH, _posted(_change), methods=["POST"], max_body_size=_MAX_CHANGE_BYTES),
    Route(f"{_PATH}/file", _posted(_read_file), methods=["POST"], max_body_size=MAX_BYTES),
    Route(f"{_PATH}/comparison", _comparison),
    Route(f"{_PATH}/{{number:int}}", _card),
]
