from typing import get_args

import pytest

from edgecrack.models.rift_variants import HIGH_PASSES
from edgecrack.models.settings import BASELINE_RULES, RIFT_E_RULES, RIFT_RULES


@pytest.mark.parametrize("rules", [RIFT_RULES, RIFT_E_RULES, BASELINE_RULES])
def test_each_suggested_value_would_work(rules):
    for rule in rules.values():
        assert str(rule) and (rule.example is None or rule.accepts(rule.example))


def test_each_high_pass_filter_can_be_chosen():
    assert get_args(RIFT_RULES["frequency_prior"].kind) == (*HIGH_PASSES, "none")
