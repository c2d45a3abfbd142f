from tests.export.conftest import make_result, shifted_result, slide  # noqa: F401
from tests.slides.conftest import leica, pixels  # noqa: F401
