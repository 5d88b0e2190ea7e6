import pytest

from fairtrain.evaluation.settings import EvalSettings
from fairtrain.scores import MetricName, summarise


def test_a_name_has_one_spelling():
    name = MetricName.parse("children/tar@1E-4:scheduled")
    assert (name.prefix, name.metric, name.suffix) == ("children/", "tar", "@0.0001:scheduled")
    assert MetricName.parse(str(name)) == name
    assert EvalSettings(metrics=["tar@.00001"]).metrics == ("tar@1e-05",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("atrp", 'Did you mean "atpr"'),
        ("tar@2", "below 1"),
        ("tar@x", "below 1"),
        ("intra@0.1", "not measured at a rate"),
        ("tar:untraned", 'Did you mean "untrained"'),
        ("a/b/tar", "not a metric name"),
    ],
)
def test_bad_names_are_explained(text, message):
    with pytest.raises(ValueError, match=message):
        MetricName.parse(text)


def test_summaries_skip_missing_groups():
    assert summarise({"a": 1, "b": 3, "c": None}, ddof=0) == (2, 1)
    assert summarise({"a": 1, "b": 3}, ddof=1) == (2, 2**0.5)
    assert summarise({"a": 1}, ddof=0) == (1, None)
    assert summarise({}, ddof=0) == (None, None)
