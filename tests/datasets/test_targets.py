import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colpo_core.datasets.targets import grade_order, resolve_target
from colpo_core.errors import UserError


def resolve(values, classes=(), positive=None, declared=None):
    return resolve_target("cin", dict.fromkeys(values, 3), declared, classes, positive)


@pytest.mark.parametrize(
    "order",
    [
        ("normal", "abnormal"),
        ("normal", "lesion"),
        ("no cancer", "cancer"),
        ("p16 negative", "p16 positive"),
        ("Cervicitis", "CIN1"),
        ("<5", "5+"),
        ("low", "medium", "high"),
        ("negative", "positive"),
        ("no", "yes"),
        ("False", "True"),
        ("-", "+"),
        ("HPV-", "HPV+"),
        ("0", "1"),
        ("low", "high"),
        ("<CIN2", "CIN2+"),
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
        assert (target.classes, target.ordered) == (order, True)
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


@pytest.mark.parametrize(
    ("mild", "grave"),
    [
        ("Cervicitis", "Non-keratinizing SCC"),
        ("CIN1", "CIN3 p16 negative"),
        ("nein", "ja"),
        ("sano", "enfermo"),
        ("sano", "no sano"),
        ("other", "CIN2+"),
        ("CIN2", "HSIL"),
        ("healthy", "normal"),
        ("2", "1"),
        ("group 2", "group 1"),
    ],
)
def test_the_positive_class_is_asked_for_unless_whole_values_are_known_terms(mild, grave):
    with pytest.raises(UserError, match=r"--positive VALUE.*--class"):
        resolve([mild, grave])
    for target, _ in (resolve([grave, mild], positive=grave), resolve([grave, mild], [mild, grave])):
        assert (target.classes, target.positive, target.ordered) == ((mild, grave), grave, True)


@pytest.mark.parametrize("values", [("yes", "no"), ("1", "0")])
def test_yes_under_a_healthy_title_is_not_taken_for_disease(values):
    counts = dict.fromkeys(values, 3)
    with pytest.raises(UserError, match="--positive"):
        resolve_target("is_normal", counts, None)
    assert resolve_target("is_normal", counts, None, positive=values[1])[0].classes == values
    assert resolve_target("abnormal", counts, None)[0].positive == values[0]


def test_classes_stay_mildest_first_whatever_is_positive_or_listed_first():
    target, _ = resolve(["abnormal", "normal"], positive="normal")
    assert (target.classes, target.positive) == (("normal", "abnormal"), "normal")
    target, _ = resolve(["abnormal", "normal"], ["abnormal", "normal"])
    assert (target.classes, target.positive) == (("normal", "abnormal"), "abnormal")
    assert resolve(["CIN1", "CIN2", "CIN3"], ["b=CIN2,CIN3", "a=CIN1"])[0].classes == ("a", "b")
    assert resolve(["yes", "no"], ["fit=yes", "unfit=no"])[0].positive == "unfit"
    target, _ = resolve("ab", positive="B", declared={"classes": ["b", "a"], "positive": "a"})
    assert (target.classes, target.positive) == (("b", "a"), "b")


def test_an_order_in_doubt_is_marked():
    assert not resolve(["polyp", "ectropion", "normal"])[0].ordered
    assert not resolve(["biopsy 1", "cone 2", "LEEP 3"])[0].ordered
    assert not resolve("ab", ["a", "b"], positive="a")[0].ordered
    assert resolve("abc", ["c", "a", "b"])[0].ordered


def test_a_grade_has_a_certain_order_or_none():
    assert grade_order(["10", "2", "unknown", "2.5", "2"]) == ["2", "2.5", "10"]
    assert grade_order(["cancer", "CIN 2", "cin2", "Normal"]) == ["Normal", "CIN 2", "cin2", "cancer"]
    assert grade_order(["a", "b"], ["b", "c", "a"]) == ["b", "a"]
    assert grade_order(["CIN2", "HSIL", "normal"]) is grade_order(["leve", "grave"]) is None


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
    values = ["x", "y2", "z", *values]
    assert resolve(values) == resolve(values[::-1])
