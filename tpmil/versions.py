"""The release, and a version for each stage's algorithm.

Raise a stage's version whenever it starts to give other output. These are part of the store's keys,
so that a stage is redone when it changes, and only then.
tests/test_versions.py fails when the output changes and the version does not.
"""

__version__ = "0.2.0"

TISSUE = 2
"""Finding tissue and cutting the grid. The features of patches that stay are kept."""
ENCODING = 1
"""Reading pixels, resizing them and running the encoder. Every feature is computed again."""
SCORING = 3
"""From features to a result."""
VIEWS = 2
"""From results to embeddings, galleries and searches."""
DEMO = 2
"""Drawing the demo slides."""
TRAINING = 3
"""From a cohort to a model. A run that was left unfinished under another version starts again."""
