"""Pictures, maps and progress for the browser. Routes take keys, and never a file's path."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tpmil.analysis.finer_map import OVERLAPS
from tpmil.errors import TPMILError
from tpmil.pipeline.slide.finer_map import finer_version, stored_finer_map
from tpmil.pipeline.slide.provisional_map import provisional_of
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.slide_result import SlideResult
from tpmil.slides import tiles
from tpmil.slides.slide import Slide
from tpmil.store.keys import key_of
from tpmil.ui.server.payload import finer_payload, map_payload
from tpmil.ui.server.served import open_for_viewing, task_of
from tpmil.ui.shared.markup import duration
from tpmil.ui.state.queues import queues


def tile(request: Request) -> Response:
    queues().analyses.keep_worker()  # Reading a slide runs no page, and the next slide follows it.
    place = (request.path_params[name] for name in ("level", "column", "row"))
    try:
        return _jpeg(tiles.tile(_slide(request), *place))
    except TPMILError as error:
        raise HTTPException(404) from error


def thumbnail(request: Request) -> Response:
    slide = _slide(request)
    return _jpeg(tiles.jpeg(tiles.picture(slide, slide.bounds, 192)))


def patch(request: Request) -> Response:
    task, index = requested_task(request), request.path_params["index"]
    analysis = task.analysis() or provisional_of(task)
    if analysis is None or analysis.grid is None or index >= len(analysis):
        raise HTTPException(404)
    return _jpeg(tiles.jpeg(tiles.picture(_slide(request), analysis.grid.box(index), 256)))


def patch_map(request: Request) -> Response:
    """The finished map, or the provisional one if it is newer than the browser's `version`."""
    if "overlap" in request.query_params:
        return _finer_map(request)
    task = requested_task(request)
    final = task.analysis()
    analysis = final or provisional_of(task)
    if analysis is None or analysis.grid is None:
        return Response(status_code=204)
    version = "final" if final else key_of(analysis.scores.sum(), analysis.distances.sum())
    if version == request.query_params.get("version"):
        return Response(status_code=204)
    payload = map_payload(SlideResult(analysis, task.model, _slide(request)), bool(final))
    return json_response(payload | {"version": version})


def _finer_map(request: Request) -> Response:
    """What has been encoded at this `overlap`. Asking starts no work."""
    task = requested_task(request)
    overlap = {str(each): each for each in OVERLAPS}.get(request.query_params["overlap"])
    analysis = task.analysis()
    if overlap is None or analysis is None or analysis.grid is None:
        raise HTTPException(404)
    version = finer_version(analysis)
    if version in (None, request.query_params.get("version")):
        return Response(status_code=204)
    result = SlideResult(analysis, task.model)
    return json_response(
        finer_payload(result, stored_finer_map(analysis, overlap)) | {"version": version}
    )


def job(request: Request) -> Response:
    key = request.path_params["key"]
    state = queues().state(key)
    if state is None or not state.active:
        return JSONResponse({"active": False, "error": state.text if state else ""})
    text = state.text or "Waiting for its turn"
    if state.fraction:
        text += f" · {state.fraction:.0%}"
    if state.seconds_left is not None:
        text += f" · {duration(state.seconds_left)} left"
    return JSONResponse({"active": True, "text": text, "fraction": state.fraction})


def requested_task(request: Request) -> SlideTask:
    task = task_of(request.path_params["key"])
    if task is None:
        raise HTTPException(404)
    return task


def _slide(request: Request) -> Slide:
    try:
        slide = open_for_viewing(requested_task(request))
    except (TPMILError, OSError) as error:
        raise HTTPException(404) from error
    if slide is None:
        raise HTTPException(404)
    return slide


def json_response(content: object, status: int = 200) -> Response:
    return uncached(json.dumps(content).encode(), "application/json", status)


def uncached(content: bytes, media_type: str, status: int = 200) -> Response:
    return Response(content, status, _headers("no-store"), media_type)


def _jpeg(content: bytes) -> Response:
    # The key changes with the file, so what is cached under it is never stale.
    return Response(content, media_type="image/jpeg", headers=_headers("private, max-age=3600"))


def _headers(caching: str) -> dict[str, str]:
    return {
        "Cache-Control": caching,
        # Naming an encoding keeps Streamlit from gzipping, which takes longer than the sending.
        "Content-Encoding": "identity",
        # Streamlit's socket leaves Nagle's algorithm on, so a reused connection waits 40 ms.
        "Connection": "close",
    }
