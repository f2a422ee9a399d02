from oodsweep.analysis.merging import merge_warnings


def test_warnings_that_end_alike_are_merged_and_lose_nothing():
    assert merge_warnings(
        [
            "a dev: 3 rows are in train, so scores on it are too high.",
            "The rate is at the lower edge. A better one may lie beyond it.",
            "b test: 9 rows are in train, so scores on it are too high.",
            "The rate is at the upper edge. A better one may lie beyond it.",
            "a: most of its tokens are unknown. Check the model.",
            "b: most of its tokens are unknown. Check the model.",
        ]
    ) == [
        "a dev: 3 rows are in train; b test: 9 rows are in train, so scores on it are too high.",
        "The rate is at the lower edge. The rate is at the upper edge. A better one may lie "
        "beyond it.",
        "a; b: most of its tokens are unknown. Check the model.",
    ]


def test_warnings_of_different_kinds_stay_apart():
    warnings = ["One thing is wrong. Add seeds.", "Another is wrong. Add seeds.", "Short."]
    assert merge_warnings(warnings * 2) == warnings
