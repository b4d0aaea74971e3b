import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colpo_core.datasets.targets import resolve_target
from colpo_core.errors import UserError


def resolve(values, classes=(), positive=None, declared=None):
    return resolve_target("cin", dict.fromkeys(values, 3), declared, classes, positive)


@pytest.mark.parametrize(
    "order",
    [
        ("normal", "abnormal"),
        ("normal", "lesion"),
        ("no lesion", "lesion"),
        ("negative", "positive"),
        ("no", "yes"),
        ("False", "True"),
        ("-", "+"),
        ("HPV-", "HPV+"),
        ("0", "1"),
        ("low", "high"),
        ("<CIN2", "CIN2+"),
        ("other", "CIN2+"),
        ("benign", "malignant"),
        ("-1", "0", "2", "2.5", "10"),
        ("0-4", "5-6", "7-10"),
        ("CIN1", "CIN2", "CIN10"),
        ("Type 1", "Type 2", "Type 3"),
        ("Normal", "CIN I", "CIN II", "CIN III", "AIS", "Cancer"),
        ("NILM", "ASC-US", "LSIL", "HSIL", "SCC"),
        ("Negative", "Positive", "Suspicious of cancer"),
    ],
)
def test_classes_come_in_their_natural_order(order):
    for values in (order[::-1], sorted(order)):
        target, _ = resolve(values)
        assert target.classes == order
        assert target.positive == (order[1] if len(order) == 2 else None)


def test_values_that_state_no_result_are_no_class_unless_named():
    values = ["CIN1", "CIN2", "unknown", "Pending", "N/A", "not done", "?", "-", "#REF!", "result pending"]
    assert resolve(values)[1] == {"CIN1": "CIN1", "CIN2": "CIN2"}
    assert resolve(values, ["CIN1", "pending"])[1] == {"CIN1": "CIN1", "Pending": "Pending"}


def test_spellings_are_one_class():
    _, classes = resolve_target("cin", {"CIN2": 5, "cin 2": 1, "CIN-II": 1, "CIN1": 2}, None)
    assert classes == {"CIN1": "CIN1", "CIN2": "CIN2", "cin 2": "CIN2", "CIN-II": "CIN2"}
    assert resolve_target("hpv", {"yes": 5, "Y": 1, "no": 5, "n": 1}, None)[0].classes == ("no", "yes")


def test_the_user_groups_and_orders_classes():
    target, classes = resolve(["Normal", "CIN1", "CIN2", "CIN3"], ["<=CIN1=cin 1", ">=CIN2=cin2, CIN3"])
    assert (target.classes, target.positive) == (("<=CIN1", ">=CIN2"), ">=CIN2")
    assert classes == {"CIN1": "<=CIN1", "CIN2": ">=CIN2", "CIN3": ">=CIN2"}


def test_the_positive_class_is_named_then_declared_then_obvious_then_last():
    declared = {"classes": ["b", "a"], "positive": "b"}
    assert resolve("ab", positive="A", declared=declared)[0].positive == "a"
    assert resolve("ab", declared=declared)[0].positive == "b"
    assert resolve(["abnormal", "normal"], ["abnormal", "normal"])[0].positive == "abnormal"
    assert resolve(["LSIL", "clear"], ["clear", "LSIL"])[0].positive == "LSIL"
    assert resolve("ab", ["b", "a"])[0].positive == "a"


def test_a_declared_class_without_images_is_dropped():
    target, _ = resolve("ac", declared={"classes": ["c", "b", "a"]})
    assert (target.classes, target.positive) == (("c", "a"), "a")


@pytest.mark.parametrize(
    ("values", "classes", "positive", "message"),
    [
        (["CIN1", "unknown"], [], None, "only one class"),
        ([str(age) for age in range(20, 70)], [], None, "50 different values"),
        ("ab", ["a", "x"], None, 'no value "x"'),
        ("abc", ["one=a,b", "two=b,c"], None, "in both"),
        ("abc", ["a,b", "c"], None, "give the class a name"),
        ("abc", ["x=a", "X=b"], None, "twice"),
        ("ab", [], "c", "Name one of them"),
        ("abc", [], "c", "needs two classes"),
    ],
)
def test_mistakes_are_named(values, classes, positive, message):
    with pytest.raises(UserError, match=message):
        resolve(values, classes, positive)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text("aB1 -.+<é²", min_size=1, max_size=4), unique=True, max_size=6))
def test_the_order_of_the_rows_does_not_matter(values):
    values = ["x", "z", *values]
    assert resolve(values) == resolve(values[::-1])
