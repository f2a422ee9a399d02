import pytest

from oodsweep.sweeps.credentials import first_line, redacted


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("host=h password=hush", "host=h password=***"),
        ("password = 'hush hush' host=h", "password = *** host=h"),
        ("Server=h;Pwd={hu;sh};Uid=me", "Server=h;Pwd=***;Uid=me"),
        ("password=hush now port=1", "password=*** port=1"),
        ("password=x", "password=***"),
        ("lab:hush@db/x", "***@db/x"),
    ],
)
def test_a_connection_string_keeps_its_secret(given, shown):
    assert redacted(f"Cannot parse {given}", given) == f"Cannot parse {shown}"


def test_a_secret_is_hidden_where_an_error_quotes_it_alone_or_we_did_not_give_it():
    error = ValueError('invalid option "hush"\nmore')
    assert first_line(error, "host=h password=hush") == 'invalid option "***"'
    assert redacted("denied: api_key=hush today") == "denied: api_key=*** today"
