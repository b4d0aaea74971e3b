import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colpo_core.errors import UserError
from colpo_core.models.clinical import Column, encode, implausible, learn_range


@given(st.lists(st.integers(-9999, 9999), min_size=2, max_size=30, unique=True))
def test_decimal_commas_give_the_same_numbers_and_no_training_value_is_implausible(hundredths):
    typed = [f"{number / 100:.2f}".replace(".", ",") for number in hundredths]
    columns = [Column.of("age", [*typed, "unknown"])]
    encoded = encode(columns, [{"age": text} for text in [*typed, "unknown"]])
    assert encoded[:-1, 0] == pytest.approx(np.array(hundredths) / 100)
    assert not any(implausible(columns, encoded, learn_range(encoded)["clinical_range"]))


def test_a_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(UserError, match="thousands"):
        Column.of("load", ["1,250", "3,400"])


def test_only_a_number_far_outside_the_training_range_is_implausible():
    columns = [Column("hpv", ("negative", "positive")), Column("age")]
    span = learn_range(encode(columns, [{"hpv": "negative", "age": age} for age in (30, 50)]))["clinical_range"]
    asked = encode(columns, [{"hpv": "positive", "age": age} for age in (4, 18, 70, 410, None)])
    assert [bool(reason) for reason in implausible(columns, asked, span)] == [True, False, False, True, False]
