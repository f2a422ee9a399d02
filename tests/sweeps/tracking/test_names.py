from oodsweep.sweeps.tracking.links import links_text, with_links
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


def test_links_are_replaced_whatever_their_text_and_a_users_words_stay():
    old = links_text("#/old", {"Member a](b) <i>\\": "#/a", "All winners": "#/w"})
    new = links_text("#/new", {"Member c_d": "#/c"})
    assert with_links(f"Mine. {old} See [this](#/x).", new) == f"Mine. {new} See [this](#/x)."
    assert new.endswith(r"[Member c\_d](#/c)")
