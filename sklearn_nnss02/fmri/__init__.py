"""From NIfTI files to regularised statistical maps. Needs the ``fmri`` extra."""

from sklearn_nnss02._core.extras import require_extra

require_extra("fmri", "nilearn", "pandas", "charset_normalizer")

from sklearn_nnss02.fmri.confounds import read_confounds  # noqa: E402
from sklearn_nnss02.fmri.events import read_events  # noqa: E402
from sklearn_nnss02.fmri.first_level import FirstLevelGLM  # noqa: E402
from sklearn_nnss02.fmri.threshold import ThresholdedMap  # noqa: E402

__all__ = ["FirstLevelGLM", "ThresholdedMap", "read_confounds", "read_events"]
