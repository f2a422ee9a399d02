from oodsweep.sweeps.tracking.names import safe_names


def test_a_name_without_a_rival_is_as_it_was_released():
    names = ["sst2", "imdb.v2", "20 news", "отзывы"]
    assert list(safe_names(names).values()) == ["sst2", "imdb_v2", "20 news", "отзывы"]


def test_names_that_would_be_alike_stay_apart_whatever_else_there_is():
    names = ["a+b", "a@b", "a_b", "dev_score", "x" * 300, "x" * 301]
    safe = safe_names(names, taken=["dev_score"])
    assert len({*safe.values(), "dev_score"}) == 7
    assert safe["a_b"] == "a_b"
    assert safe["a@b"] == safe_names(["a=b", "a@b"])["a@b"]
    assert max(map(len, safe.values())) < 120
