import pytest

from tpmil.names import usual_normal_class


@pytest.mark.parametrize(
    ("classes", "normal"),
    [
        (["Benign", "Invasive", "Normal"], "Normal"),
        (["Benign", "Malignant"], "Benign"),
        (["Metastasis", "No metastasis"], "No metastasis"),
        (["Abnormal", "Normal lung"], "Normal lung"),
        (["Negative", "Positive"], ""),
        (["LumA", "Normal-like"], ""),
    ],
)
def test_the_class_without_tumour_is_recognised_by_its_name(classes, normal):
    assert usual_normal_class(classes) == normal
