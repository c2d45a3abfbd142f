import numpy as np
import pytest

from tests.drawing import write_slide
from tests.slides.conftest import leica, pixels  # noqa: F401
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.scoring import Analysis
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.model.model import Description, Model
from tpmil.model.network import Network
from tpmil.render.slide_result import SlideResult
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import open_slide

# As CLAM cuts them: each piece of tissue has a grid of its own.
COORDS = (100, 60), (356, 60), (1111, 707)


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    """1536 × 1024 px at 0.5 µm/px, with a patient's name in its folder and in its header."""
    path = tmp_path_factory.mktemp("Mustermann") / "a.tiff"
    with open_slide(write_slide(path, description="Patient: Mustermann")) as slide:
        yield slide


@pytest.fixture
def make_result(slide):
    """Three patches, nearest to LUAD, negative and LUSC. The first has most attention."""

    def make(
        *,
        slide=slide,
        coords=COORDS,
        classes=("LUAD", "LUSC"),
        prototypes=True,
        recipe=DEFAULT_RECIPE,
        review=None,
        **changes,
    ):
        network = Network(4, 2, 3 if prototypes else 0, 4, 4)
        model = Model(
            network, classes, "tpmil", recipe, description=Description("For tests."), name="lung"
        )
        distances = np.array([[1, 5, 4], [6, 7, 2], [8, 3, 9]], np.float32)
        fields = {
            "slide_id": "a",
            "classes": classes,
            "prototypes": model.prototypes,
            "probabilities": np.array([0.83, 0.17], np.float32),
            "scores": np.log(np.array([0.55, 0.05, 0.4], np.float32)),
            "patch_logits": np.array([[2, 0], [0, 0], [0, 1]], np.float32),
            "distances": distances[:, : len(model.prototypes)],
            "areas": np.ones(3, np.float32),
            "embedding": np.zeros(4, np.float32),
            "grid": PatchGrid(np.array(coords), 256) if coords else None,
        }
        return SlideResult(
            Analysis(**fields | changes), model, slide, review and Opinions((review,))
        )

    return make


@pytest.fixture
def shifted_result(make_result, leica):  # noqa: F811
    """The same patches, on a slide whose scanned area starts at (1001, 603)."""
    with open_slide(leica) as slide:
        yield make_result(slide=slide, coords=[(x + 1001, y + 603) for x, y in COORDS])
