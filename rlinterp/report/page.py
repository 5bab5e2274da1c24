"""A result as one HTML page that needs no other file."""

import base64
import io
from typing import TYPE_CHECKING

import jinja2

if TYPE_CHECKING:
    from rlinterp.report.result import Result

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rlinterp.report", "."), autoescape=True
)


def render(result: "Result", whole: bool = True) -> str:
    """The page, or without ``whole`` the fragment that a notebook shows."""
    pictures = []
    for figure in result.figures():
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        pictures.append((base64.b64encode(buffer.getvalue()).decode(), figure.get_suptitle()))
    table = result.display_table().to_html(
        index=False, float_format="{:.3f}".format, na_rep="-", border=0
    )
    template = _TEMPLATES.get_template("page.html")
    return template.render(result=result, table=table, pictures=pictures, whole=whole)
