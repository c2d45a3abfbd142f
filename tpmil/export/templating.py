"""What the HTML reports share."""

import base64

import jinja2

from tpmil.files import app_dir


def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("tpmil.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def data_url(content: bytes, mime: str) -> str:
    return f"data:{mime};base64,{base64.b64encode(content).decode()}"


def svg_url(svg: str) -> str:
    return data_url(svg.strip().encode(errors="replace"), "image/svg+xml")


def logo_url() -> str:
    return svg_url((app_dir() / "assets" / "logo.svg").read_text("utf-8"))
